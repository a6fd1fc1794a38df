package rows

import (
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/internal/input"
)

// A cell that says "no", or asks for a stronger erase, must not be lost to a flag that was meant for the other rows.

// shorthands are the fields that a single value stands for when it is written in place of an object.
var shorthands = []string{"distro_series", "system", "secret"}

// noteOverruled has a doubt about the first cell of each column that a flag would replace with another value.
func (r *reader) noteOverruled(line int, path string, c *column, value *input.Node) {
	if c.overruled {
		return
	}
	set := r.overrides
	for key := range strings.SplitSeq(path, ".") {
		if set = set.Field(key); set == nil {
			return
		}
	}
	if flag := disagreement(value, set); flag != nil {
		c.overruled = true
		r.doubt(line, "%s and %s disagree; leave that flag out, or pass %s to let it hold for every row", c, flag.Source(), ignoreFlag(c))
	}
}

// disagreement returns the part of what the flags set that differs from a cell, or nil.
func disagreement(cell, set *input.Node) *input.Node {
	for key, field := range set.Fields() {
		inCell := cell.Field(key)
		if !cell.IsObject() && !cell.IsTrue() && (cell.IsFalse() || slices.Contains(shorthands, key)) {
			inCell = cell
		}
		if inCell == nil {
			continue
		}
		if flag := disagreement(inCell, field); flag != nil {
			return flag
		}
	}
	switchedOn := set.IsTrue() && (cell.IsTrue() || cell.IsObject())
	if set.IsObject() || set.Adds() || cell.IsNull() || switchedOn || set.IsFalse() && cell.IsFalse() || slices.EqualFunc(valuesOf(cell), valuesOf(set), strings.EqualFold) {
		return nil
	}
	return set
}

// valuesOf returns a single value, or those of a list in one order.
func valuesOf(n *input.Node) (values []string) {
	if written, single := n.Scalar(); single {
		return []string{trim(written)}
	}
	items, _ := n.Items()
	for _, item := range items {
		values = append(values, valuesOf(item)...)
	}
	slices.Sort(values)
	return values
}
