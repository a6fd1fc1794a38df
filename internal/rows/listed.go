package rows

import (
	"net/url"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/text"
)

// AsListed heads the column in which `machine list` repeats the cells that a fleet could take for instructions.
// Only a cell that differs from its copy is one, so an old list does not undo what has changed in MAAS since.
const AsListed = "as_listed"

// listingColumns are those of `machine list` that no fleet reads.
var listingColumns = []string{"status", "power_state", "os", "addresses", "nodes", "maas", AsListed}

// Listed is the cells that AsListed repeats.
type Listed struct{ Serial, Zone, Pool, Domain, Tags string }

func (l Listed) values() url.Values {
	values := url.Values{}
	for heading, cell := range map[string]string{"serial": l.Serial, "zone": l.Zone, "pool": l.Pool, "domain": l.Domain, "tags": l.Tags} {
		values.Set(heading, trim(text.Line(cell)))
	}
	return values
}

// String is the cell of AsListed.
func (l Listed) String() string { return l.values().Encode() }

// recognizeListing lets the CSV of `machine list` be a fleet's list.
func (r *reader) recognizeListing() {
	if r.headed(AsListed) == nil || r.tree {
		return
	}
	r.asListed = r.headed(AsListed)
	for _, c := range r.columns {
		c.ignored = c.ignored || slices.Contains(listingColumns, c.heading)
	}
	r.dropFormulaGuards(func(*column) bool { return true })
}

// keepEdits drops the cells of a listing that are as they were written. It comes after --where has looked at them.
func (r *reader) keepEdits() error {
	if r.asListed == nil {
		return nil
	}
	repeated := Listed{}.values()
	for i, row := range r.records {
		listed, _ := url.ParseQuery(row.text(r.asListed)) // a row that someone added has none, so all its cells count
		var kept []cell
		for _, c := range row.cells {
			heading := c.column.heading
			// A ${name} in the defaults reads its cell, edited or not.
			putToUse := c.column.given != "" || slices.ContainsFunc(r.templates, sameName(heading))
			switch was := listed.Get(heading); {
			case !repeated.Has(heading) || c.column.ignored || putToUse:
			case trim(c.text) == was:
				continue
			case row.binding.paths[c.column] == "":
				r.fault(row.line, "%s was edited, but this fleet does not change it; use `slipway fleet update`, or pass %s", c.column, ignoreFlag(c.column))
			case heading == "tags":
				c.text = r.addedTags(row, was, c.text)
			}
			if c.text != "" {
				kept = append(kept, c)
			}
		}
		if tags := r.headed("tags"); tags != nil && !tags.ignored && row.binding.paths[tags] != "" && row.text(tags) == "" {
			r.addedTags(row, listed.Get("tags"), "")
		}
		r.records[i].cells = kept
	}
	for _, c := range r.columns {
		c.ignored = c.ignored || repeated.Has(c.heading)
	}
	return r.stopAtFaults()
}

// addedTags returns those that are new in a cell. The field only adds, so one that was deleted from it must not pass unnoticed.
func (r *reader) addedTags(row record, was, now string) string {
	before, after := splitList(was, true), splitList(now, false)
	for _, tag := range before {
		if !slices.Contains(after, tag) {
			r.fault(row.line, "tags no longer has %s, but that column only adds; put it back, and name it in a column remove_tags", tag)
		}
	}
	return strings.Join(slices.DeleteFunc(after, func(tag string) bool { return slices.Contains(before, tag) }), ",")
}

// allowUnedited makes an update of a listed row that asks for nothing valid, and one that changes nothing: it keeps the name that found it.
func (r *reader) allowUnedited(tree *input.Node) {
	if r.asListed == nil {
		return
	}
	update, isUpdate := r.NewRow().(*api.UpdateInput)
	if !isUpdate {
		return
	}
	_ = input.Decode(tree, update) // the row's own decoding reports its problems
	// Only a row that has a system ID beside its name is sure to be named by its hostname.
	if update.AsksNothing() && update.Expect.SystemID != "" && update.Machine != update.Expect.SystemID && !strings.ContainsAny(update.Machine, ".:") {
		tree.Merge("new_hostname", input.Text(update.Machine, tree.Source()))
	}
}
