package rows

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

const (
	// undecoded stands for bytes that are not of the file's encoding.
	undecoded    = "\uFFFD"
	nameEncoding = "save the file as UTF-8, or name its encoding, such as --encoding windows-1252"
	notUTF8      = "has a character that cannot be read; " + nameEncoding

	failedFormula = "has a formula that failed; fix it, or type the value"
)

var (
	// reference is a secret's name or sealed value, in a cell.
	reference = regexp.MustCompile(`^\{\s*"?(secret|sealed)"?\s*:\s*"?([^"{}\s]+)"?\s*\}$`)
	// rounded is what a spreadsheet makes of a long run of digits.
	rounded = regexp.MustCompile(`^\d([.,]\d+)?[Ee]\+\d\d$`)
	// standIn is what people write in a cell that they cannot fill.
	standIn = regexp.MustCompile(`(?i)^(tb[acd]|to ?do|n/a|n\.a\.|[-–—?]+)$`)
)

// shape turns a cell into what its field takes. It returns no value for a cell that says nothing, or with a complaint.
func (r *reader) shape(path string, c cell, source string) (value *input.Node, complaint string) {
	if value = c.node; value == nil {
		value = input.Text(c.text, source)
	}
	if isUndecoded(value) {
		return nil, notUTF8
	}
	written, single := value.Scalar()
	switch kind := r.vocabulary.kind(path); {
	case !single:
		return value, ""
	case !r.tree && formulaError.MatchString(written):
		return nil, failedFormula
	case !r.tree && rounded.MatchString(written):
		return nil, "looks like a number that a spreadsheet has rounded; format the column as text and type it again"
	case kind == reflect.TypeFor[api.Secret]() && !r.tree && reference.MatchString(written):
		match, secret := reference.FindStringSubmatch(written), input.Empty()
		secret.Set(match[1], match[2], value.Source())
		return secret, ""
	case r.vocabulary.isSecret(path):
		return value, ""
	case standIn.MatchString(written) && (path == "serial" || strings.HasPrefix(path, "expect.")):
		return nil, "" // there is nothing to check
	case standIn.MatchString(written):
		return nil, fmt.Sprintf("%q is a placeholder; write the value, or leave the cell empty", written)
	case kind == reflect.TypeFor[[]string]():
		return input.List(splitList(written, c.column.commas), value.Source()), ""
	case path == power+"power_address":
		return shapeAddress(value)
	case path == expectHostname:
		short, _, _ := strings.Cut(written, ".") // MAAS keeps short names unique
		return input.Text(short, value.Source()), ""
	default:
		return value, ""
	}
}

func isUndecoded(value *input.Node) (found bool) {
	value.Map("", func(single *input.Node) *input.Node {
		written, _ := single.Scalar()
		found = found || strings.Contains(written, undecoded)
		return single
	})
	return found
}

// splitList splits at spaces only where nothing else separates the items, in this cell or in its column. So "Needs Firmware" stays one.
func splitList(written string, columnHasCommas bool) (items []string) {
	const separators = ",;|\n"
	if written = strings.Trim(written, "[]"); !columnHasCommas && !strings.ContainsAny(written, separators) {
		return strings.Fields(written)
	}
	for item := range strings.FieldsFuncSeq(written, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if hasContent(item) {
			items = append(items, trim(item))
		}
	}
	return items
}
