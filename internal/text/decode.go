package text

import (
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode turns a file's bytes into UTF-8, by its byte order mark, or else from the encoding that is given.
// With encoding.Nop, bytes that are not UTF-8 stay as they are.
func Decode(data []byte, from encoding.Encoding) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(from.NewDecoder()), data) // what cannot be decoded becomes U+FFFD
	return decoded
}
