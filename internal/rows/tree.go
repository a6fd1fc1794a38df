package rows

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

var firstItem = regexp.MustCompile(`(?m)^ *- `)

// listNames say nothing of what is to become of the machines. Another name might: a list under `keep:` is not one to wipe.
var listNames = []string{"machines", "hosts", "servers", "nodes", "inventory"}

// readTree reads YAML or JSON: a list of rows, alone or as the one field of an object.
func (r *reader) readTree(data []byte) error {
	// Counting lines refuses at once what would take long to parse.
	if dash := firstItem.Find(data); dash != nil && bytes.Count(data, append([]byte("\n"), dash...)) > api.MaxFleet {
		return r.errTooMany()
	}
	tree, err := input.Parse(r.Name, data)
	if err != nil {
		return err
	}
	items, isList := tree.Items()
	fields := 0
	for key, value := range tree.Members() {
		if key != "$schema" {
			items, isList = value.Items()
			isList = isList && slices.Contains(listNames, fold(key))
			fields++
		}
	}
	if tree.IsObject() && fields == 0 {
		return nil
	}
	if !isList || fields > 1 {
		return r.fail(0, "must be a list of machines, alone or under `machines:`; shared values go in a file of their own, for --defaults")
	}
	seen := map[string]bool{}
	for _, item := range items {
		written := record{line: item.Line()}
		for key, value := range item.Members() {
			if !value.IsNull() {
				written.cells = append(written.cells, cell{key, value})
			}
		}
		if _, named := item.Scalar(); named {
			written.cells = []cell{{r.columns.key, item}}
		}
		for _, c := range written.cells {
			if !seen[c.heading] {
				seen[c.heading], r.headings = true, append(r.headings, c.heading)
			}
		}
		if err := r.add(written); err != nil {
			return err
		}
	}
	r.tree = true
	return nil
}
