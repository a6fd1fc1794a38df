package input

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/slipway-dev/slipway/api"
)

// maxFile keeps an input well inside Temporal's payload limit.
const maxFile = 1 << 20

// Read parses a YAML or JSON file, in UTF-8 or UTF-16, with any line ending.
func Read(name string, r io.Reader) (*Node, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if err != nil {
		return nil, problem(name, "cannot be read: %v", err)
	}
	if len(data) > maxFile {
		return nil, problem(name, "is larger than 1 MiB; is it the right file?")
	}
	if data, err = Unwrap(name, data); err != nil {
		return nil, err
	}
	return Parse(name, data)
}

// Unwrap takes away what only depends on the editor: UTF-16, a byte order mark, and the kind of line ending.
func Unwrap(name string, data []byte) ([]byte, error) {
	data, err := toUTF8(data)
	if err != nil {
		return nil, problem(name, "cannot be read as UTF-16; save it as UTF-8")
	}
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	return bytes.TrimRight(data, "\x1a"), nil // the end-of-file mark of old Windows tools
}

// Parse reads unwrapped YAML or JSON of any size.
func Parse(name string, data []byte) (*Node, error) {
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) {
			// A guessed code page could silently change a password.
			return nil, problem(position(name, i+1), "is not UTF-8; save the file as UTF-8")
		}
	}
	if json.Valid(data) || strings.HasSuffix(strings.ToLower(name), ".json") {
		return parseJSON(name, data)
	}
	return parseYAML(name, data)
}

func toUTF8(data []byte) ([]byte, error) {
	switch {
	case len(data) < 2:
		return data, nil
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(data)
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Bytes(data)
	default:
		return bytes.TrimLeft(data, "\uFEFF"), nil
	}
}

func problem(source, format string, args ...any) error {
	return api.Problems{{Source: source, Message: fmt.Sprintf(format, args...)}}.Err()
}
