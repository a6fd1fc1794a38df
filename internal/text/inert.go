package text

import (
	"fmt"
	"io"
	"strings"
	"unicode"
)

// steers reports whether a terminal would act on a character instead of showing it.
func steers(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// InertJSON escapes the control characters that JSON's encoders let through. Each write must hold whole characters.
type InertJSON struct{ io.Writer }

func (w InertJSON) Write(encoded []byte) (int, error) {
	inert := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		// Those below the space are layout: inside a string they are escaped already.
		if r > ' ' && steers(r) {
			inert = fmt.Appendf(inert, `\u%04x`, r)
		} else {
			inert = append(inert, string(r)...)
		}
	}
	if _, err := w.Writer.Write(inert); err != nil {
		return 0, err
	}
	return len(encoded), nil
}

// Keyword is a name as it is indexed and looked up: in lower case, and without
// what would end a quoted word in Temporal's queries or in SQLite's, or split it there.
func Keyword(name string) string {
	return strings.Map(func(r rune) rune {
		if steers(r) || strings.ContainsRune(`'"\♡`, r) {
			return '_'
		}
		return unicode.ToLower(r)
	}, strings.TrimSpace(name))
}
