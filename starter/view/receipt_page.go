package view

import (
	_ "embed"
	"html/template"
	"io"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

//go:embed receipt_page.html
var receiptPage string

// WriteReceiptPage writes one HTML page that needs no other file.
func WriteReceiptPage(w io.Writer, found api.Receipts) error {
	page, err := template.New("receipts").Funcs(template.FuncMap{
		// The template escapes markup. line also spells out the characters that would reorder what is shown.
		"line": text.Line, "join": strings.Join, "count": text.Count, "stamp": stamp, "size": diskSize,
		"verdict": verdict, "machineFacts": machineFacts, "fleetFacts": fleetFacts,
		"caveat": func() string { return serialsCaveat },
	}).Parse(receiptPage)
	if err != nil {
		return err
	}
	return page.Execute(w, found)
}
