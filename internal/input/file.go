package input

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// maxFile keeps an input well inside Temporal's payload limit.
const maxFile = 1 << 20

// Read parses a YAML or JSON file, in UTF-8 or in UTF-16 with a byte order mark, with any line ending.
func Read(name string, r io.Reader) (*Node, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if err != nil {
		return nil, problem(name, "cannot be read: %v", err)
	}
	if len(data) > maxFile {
		return nil, problem(name, "is larger than 1 MiB; is it the right file?")
	}
	data = Unwrap(data, encoding.Nop)
	number := 0
	for line := range bytes.Lines(data) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			// A guessed code page could silently change a password.
			return nil, problem(position(name, number), "is not UTF-8; save the file as UTF-8")
		}
	}
	return Parse(name, data)
}

// Unwrap takes away what only depends on the editor: the encoding, and the kind of line ending.
func Unwrap(data []byte, from encoding.Encoding) []byte {
	return bytes.ReplaceAll(bytes.ReplaceAll(text.Decode(data, from), []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}

// Parse reads unwrapped YAML or JSON.
func Parse(name string, data []byte) (*Node, error) {
	const fix = "split it, or save it as CSV and move what the machines share to --defaults"
	isJSON := json.Valid(data) || strings.HasSuffix(strings.ToLower(name), ".json")
	switch {
	case isJSON && countValues(data) > maxJSONValues:
		return nil, problem(name, "has more than 1,200,000 values, the most for JSON; %s", fix)
	case isJSON:
		return parseJSON(name, data)
	case len(data) > maxYAMLBytes:
		return nil, problem(name, "is larger than 16 MB, the most for YAML; %s", fix)
	case countValues(data) > maxYAMLValues:
		return nil, problem(name, "has more than 600,000 values, the most for YAML; %s", fix)
	default:
		return parseYAML(name, data)
	}
}

func problem(source, format string, args ...any) error {
	return api.Problems{{Source: source, Message: fmt.Sprintf(format, args...)}}.Err()
}
