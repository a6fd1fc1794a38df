package input

import (
	"strings"

	"github.com/slipway-dev/slipway/api"
)

// A parsed value takes some hundred bytes, however short it is, and one of YAML twice as many as one of JSON.
const (
	maxYAMLBytes  = 16_000_000
	maxYAMLValues = 600_000
	maxJSONValues = 1_200_000
)

// checkLength stops the reading of a file at a list or an object that is longer than any fleet. A raw start has no file, and its own checks.
func checkLength(file string, length int) error {
	if file != "" && length > api.MaxFleet {
		return problem(file, "has more than 50,000 rows; split it into several fleets")
	}
	return nil
}

// countValues estimates, from above, the fields and list items of YAML or JSON by the punctuation that starts them.
// The YAML library cannot be stopped once it has begun to build a document.
func countValues(data []byte) (count int) {
	// counted is true where a comma or a brace has counted the field whose colon is still to come.
	counted := false
	for i, b := range data {
		spaced := i+1 == len(data) || data[i+1] <= ' '
		switch {
		case b == ',', b == '{':
			count, counted = count+1, true
		case b == '[', (b == '-' || b == '?') && spaced:
			count, counted = count+1, false
		case b == ':' && (spaced || i > 0 && strings.IndexByte(`"']}`, data[i-1]) >= 0):
			if !counted {
				count++
			}
			counted = false
		}
	}
	return count
}
