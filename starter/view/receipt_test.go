package view

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
)

func TestAMachinesWordsStayTextInAReceipt(t *testing.T) {
	const said = "=1+1<b>\x1b[2J\u202e"
	disk := api.ErasedDisk{DiskReceipt: api.DiskReceipt{Name: said, Serial: said, Model: said}, Result: api.DiskFailed, Note: said}
	receipt := api.Receipt{Hostname: said, Serials: []string{said}, Disks: []api.ErasedDisk{disk}, FailedErases: []api.FailedErase{{Cause: said}}}
	found := api.Receipts{Machines: []api.Receipt{receipt, receipt}, Gaps: []string{said}}

	var page, sheet, terminal strings.Builder
	require.NoError(t, WriteReceiptPage(&page, found))
	require.NoError(t, WriteReceipts(&sheet, found))
	NewPrinter(&terminal, func(string) string { return "" }).Receipts(found)
	for _, written := range []string{page.String(), sheet.String(), terminal.String()} {
		assert.Contains(t, written, `\x1b[2J\u202e`)
		assert.False(t, strings.ContainsAny(written, "\x1b\u202e"))
	}
	assert.NotContains(t, page.String(), "<b>")
	assert.NotRegexp(t, `(?m)(^|,)"?=`, sheet.String())
}
