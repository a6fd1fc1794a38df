package rows

import (
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A cell too few or too many moves a password into another column, where it is an ordinary value.

func (r *reader) isSecret(c *column) bool { return r.vocabulary.isSecret(c.meaning.path) }

// findSplitSecrets refuses a row whose one mark of a separator in its password is a blank cell too many.
// Where no row is as wide as the header, that is only how the file was saved.
func (r *reader) findSplitSecrets() {
	last := len(r.columns) - 1
	if !slices.ContainsFunc(r.columns[:last], r.isSecret) || !slices.ContainsFunc(r.records, func(row record) bool { return row.surplus == 0 }) {
		return
	}
	r.records = slices.DeleteFunc(r.records, func(row record) bool {
		if row.surplus <= 0 {
			return false
		}
		secret := slices.IndexFunc(row.cells, func(c cell) bool { return r.isSecret(c.column) })
		split := secret >= 0 && secret < len(row.cells)-1
		if split {
			r.complain(row.line, tooManyCells)
		}
		return split
	})
}

// isFreeText reports whether a column would take a password without complaint, and store it unsealed.
func (r *reader) isFreeText(c *column) bool {
	kind := r.vocabulary.kinds[c.meaning.path]
	return c.meaning.path != r.vocabulary.key && (c.meaning.path == "power_type" || kind == reflect.TypeFor[string]() || kind == reflect.TypeFor[[]string]())
}

// findShiftedSecrets refuses a short row whose password may have moved left, by up to as many columns as it lacks.
// An address, or a value that a whole row has there too, such as the user's name, shows that the row only leaves its last cells out.
func (r *reader) findShiftedSecrets() {
	whole := -len(r.columns)
	for _, row := range r.records {
		whole = max(whole, min(row.surplus, 0))
	}
	for i, c := range r.columns {
		distance := slices.IndexFunc(r.columns[i:], r.isSecret)
		if distance <= 0 || !r.isFreeText(c) {
			continue
		}
		usual := map[string]bool{"": true}
		for _, row := range r.records {
			if row.surplus >= whole {
				usual[row.text(c)] = true
			}
		}
		r.records = slices.DeleteFunc(r.records, func(row record) bool {
			value := row.text(c)
			_, notIP := netip.ParseAddr(value)
			shifted := whole-row.surplus >= distance && !usual[value] && notIP != nil
			if shifted {
				r.complain(row.line, "has fewer cells than other rows, so a password may be in "+c.String()+"; write a separator for each empty cell")
			}
			return shifted
		})
	}
}

// hideStraySecrets keeps out of a row's problems any value that may be a password in the wrong column:
// one that some row has as its password, and the last of a row that ends before its password.
func (r *reader) hideStraySecrets() {
	if len(r.problems) == 0 {
		return
	}
	secretColumns := slices.DeleteFunc(slices.Clone(r.columns), func(c *column) bool { return !r.isSecret(c) })
	isSecret := func(c cell) bool { return slices.Contains(secretColumns, c.column) }
	secrets, rows := map[string]bool{}, map[int]record{}
	for _, row := range r.records {
		rows[row.line] = row
		for _, c := range row.cells {
			if c.text != "" && isSecret(c) {
				secrets[c.text] = true
			}
		}
	}
	for i, p := range r.problems {
		row := rows[p.line]
		endsEarly := row.surplus < 0 && len(secretColumns) > 0 && !slices.ContainsFunc(row.cells, isSecret)
		for j, c := range row.cells {
			if secrets[c.text] || endsEarly && j == len(row.cells)-1 {
				r.problems[i].Message = strings.ReplaceAll(r.problems[i].Message, strconv.Quote(c.text), "a value that may be a password")
			}
		}
	}
}
