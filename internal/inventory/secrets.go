package inventory

import (
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

// A cell too few or too many moves a password into another column, where it is an ordinary value.

func (c *columns) isSecret(heading string) bool {
	m, known := c.meaning[fold(heading)]
	if !known {
		return false
	}
	kind := c.kindAt(m.path)
	return kind == reflect.TypeFor[api.Secret]() || kind == reflect.TypeFor[*api.Secret]()
}

// findSplitSecrets refuses a row whose one mark of a separator in its password is a blank cell too many.
// Where no row is as wide as the header, that is only how the file was saved.
func (r *reader) findSplitSecrets() {
	last := len(r.headings) - 1
	if !slices.ContainsFunc(r.headings[:last], r.columns.isSecret) || !slices.ContainsFunc(r.records, func(row record) bool { return row.surplus == 0 }) {
		return
	}
	r.records = slices.DeleteFunc(r.records, func(row record) bool {
		if row.surplus <= 0 {
			return false
		}
		secret := slices.IndexFunc(row.cells, func(c cell) bool { return r.columns.isSecret(c.heading) })
		split := secret >= 0 && secret < len(row.cells)-1
		if split {
			r.complain(row.line, tooManyCells)
		}
		return split
	})
}

// findShiftedSecrets refuses a short row whose password may have moved one column to the left, into a field that is not sealed.
// A value that a whole row has there too, such as the user's name, or an address, shows that the row only leaves its last cells out.
func (r *reader) findShiftedSecrets() {
	whole := -len(r.headings)
	for _, row := range r.records {
		whole = max(whole, min(row.surplus, 0))
	}
	for i := 1; i < len(r.headings); i++ {
		secret, before := r.headings[i], r.headings[i-1]
		if !r.columns.isSecret(secret) || r.columns.isSecret(before) || !r.columns.isField(before) {
			continue
		}
		usual := map[string]bool{"": true}
		for _, row := range r.records {
			if row.surplus >= whole {
				usual[row.text(before)] = true
			}
		}
		r.records = slices.DeleteFunc(r.records, func(row record) bool {
			value := row.text(before)
			_, notIP := netip.ParseAddr(value)
			shifted := !usual[value] && notIP != nil && !isMAC(value)
			if shifted {
				r.complain(row.line, "has fewer cells than other rows, so a password may be in the column "+strconv.Quote(before)+"; write a separator for each empty cell")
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
	secretColumns := slices.DeleteFunc(slices.Clone(r.headings), func(heading string) bool { return !r.columns.isSecret(heading) })
	isSecret := func(c cell) bool { return slices.Contains(secretColumns, c.heading) }
	secrets, rows := map[string]bool{}, map[int]record{}
	for _, row := range r.records {
		rows[row.line] = row
		for _, c := range row.cells {
			if value, single := c.value.Scalar(); single && isSecret(c) {
				secrets[value] = true
			}
		}
	}
	for i, p := range r.problems {
		row := rows[p.line]
		endsEarly := row.surplus < 0 && len(secretColumns) > 0 && !slices.ContainsFunc(row.cells, isSecret)
		for j, c := range row.cells {
			value, _ := c.value.Scalar()
			if secrets[value] || endsEarly && j == len(row.cells)-1 {
				r.problems[i].Message = strings.ReplaceAll(r.problems[i].Message, strconv.Quote(value), "a value that may be a password")
			}
		}
	}
}
