package rows

import (
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/internal/input"
)

// listNames say nothing of what is to become of the machines. Another name might: a list under `keep:` is not one to wipe.
var listNames = []string{"machines", "hosts", "servers", "nodes", "inventory"}

// entry is a machine in YAML or JSON. It has a name of its own, fields, or both.
type entry struct{ name, fields *input.Node }

// readTree reads YAML or JSON.
func (r *reader) readTree(data []byte) error {
	tree, err := input.Parse(r.Name, data)
	if err != nil {
		return err
	}
	entries, isList := r.entriesOf(tree)
	if !isList {
		return r.fail(0, "must be a list of machines, alone or under `machines:`; shared values go in a file of their own, for --defaults")
	}
	r.tree = true
	byKey := map[string]*column{}
	for _, e := range entries {
		var written record
		put := func(key string, value *input.Node) {
			heading := strings.ToLower(plainHeading(key))
			if byKey[heading] == nil {
				byKey[heading] = r.addColumn(key, "")
			}
			if text, single := value.Scalar(); single {
				written.cells = append(written.cells, cell{column: byKey[heading], text: text, node: value})
			} else if !value.IsNull() {
				written.cells = append(written.cells, cell{column: byKey[heading], node: value})
			}
		}
		written.line = e.fields.Line()
		for key, value := range e.fields.Fields() {
			if put(key, value); len(r.columns) > maxColumns {
				return r.errTooWide()
			}
		}
		if e.name != nil {
			written.line = e.name.Line()
			if name, _ := e.name.Scalar(); !strings.EqualFold(name, written.text(byKey[r.vocabulary.key])) {
				put(r.vocabulary.key, e.name)
			}
		}
		if !e.fields.IsObject() && !isEmpty(e.fields) {
			r.complain(written.line, "must be a machine's name, or its named fields")
		} else if err := r.add(written); err != nil {
			return err
		}
	}
	if err := r.applyOptions(); err != nil {
		return err
	}
	r.bindEach()
	return nil
}

// entriesOf finds the machines: a list, or an object with a key for each, alone or as the one field of an object.
func (r *reader) entriesOf(tree *input.Node) (entries []entry, isList bool) {
	tree.RemoveFunc(func(key string) bool { return key == "$schema" })
	var keys []string
	for key := range tree.Fields() {
		keys = append(keys, key)
	}
	announced := len(keys) == 1 && slices.Contains(listNames, fold(keys[0]))
	if announced {
		for _, value := range tree.Fields() {
			tree = value
		}
	}
	items, isList := tree.Items()
	for _, item := range items {
		if _, named := item.Scalar(); named {
			entries = append(entries, entry{item, input.Empty()})
		} else {
			entries = append(entries, entry{nil, item})
		}
	}
	for name, fields := range tree.Entries() {
		// With nothing above them to say so, only their fields show that the keys are machines.
		if key, _ := name.Scalar(); !announced && (!r.hasKnownField(fields) || r.vocabulary.meaningOf(key).path != "" || decides(key) || fold(key) == "defaults") {
			return nil, false
		}
		entries = append(entries, entry{name, fields})
	}
	return entries, isList || tree.IsObject() || tree.IsNull()
}

func (r *reader) hasKnownField(fields *input.Node) bool {
	for key := range fields.Fields() {
		if r.vocabulary.meaningOf(key).path != "" {
			return true
		}
	}
	return false
}

// isEmpty reports whether a value is neither text, a list nor an object, or is empty text.
func isEmpty(value *input.Node) bool {
	text, single := value.Scalar()
	_, isList := value.Items()
	return !isList && !value.IsObject() && (!single || text == "")
}

// bindEach binds each row by its own keys, since the rows need not agree on them.
func (r *reader) bindEach() {
	bindings := map[string]*binding{}
	for i, row := range r.records {
		var columns []*column
		var keys strings.Builder
		for _, c := range row.cells {
			columns = append(columns, c.column)
			keys.WriteString(c.column.heading + "\n")
		}
		if bindings[keys.String()] == nil {
			bindings[keys.String()] = r.bind(columns, row.line)
		}
		r.records[i].binding = bindings[keys.String()]
	}
}
