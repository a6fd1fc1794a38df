package input

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

// These let a list build each row's tree from shared values and the row's own.

// Text returns a single value.
func Text(value, source string) *Node { return &Node{kind: scalar, text: value, source: source} }

// List returns a list of single values.
func List(values []string, source string) *Node {
	n := &Node{kind: list, source: source}
	for _, value := range values {
		n.items = append(n.items, Text(value, source))
	}
	return n
}

// Source is where the value was written.
func (n *Node) Source() string { return n.source }

// Line is the line on which the value was written, or 0.
func (n *Node) Line() int {
	line, _ := strconv.Atoi(n.source[strings.LastIndex(n.source, ":")+1:])
	return line
}

// IsNull reports whether nothing was written.
func (n *Node) IsNull() bool { return n.kind == null && n.text == "" }

// IsFalse reports whether the value is a spelling of false.
func (n *Node) IsFalse() bool { return isFalse(n) }

// IsTrue reports whether the value is a spelling of true.
func (n *Node) IsTrue() bool { return isTrue(n) }

// IsObject reports whether the value has named fields.
func (n *Node) IsObject() bool { return n.kind == object }

// Scalar returns the text of a single value.
func (n *Node) Scalar() (text string, ok bool) { return n.text, n.kind == scalar }

// Items returns the items of a list.
func (n *Node) Items() (items []*Node, ok bool) { return n.items, n.kind == list }

// Fields yields the fields of an object, with their names as they were written.
func (n *Node) Fields() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		for _, m := range n.members {
			if !yield(m.key, m.value) {
				return
			}
		}
	}
}

// Entries is Members with each name as a value, for an object whose names are data.
func (n *Node) Entries() iter.Seq2[*Node, *Node] {
	return func(yield func(*Node, *Node) bool) {
		for _, m := range n.members {
			if !yield(Text(m.key, m.source), m.value) {
				return
			}
		}
	}
}

// RemoveFunc takes from an object the fields that unwanted picks by their names.
func (n *Node) RemoveFunc(unwanted func(key string) bool) {
	n.members = slices.DeleteFunc(n.members, func(m member) bool { return unwanted(fold(m.key)) })
}

// Field returns a field of an object, or nil.
func (n *Node) Field(key string) *Node {
	if i := slices.IndexFunc(n.members, func(m member) bool { return fold(m.key) == key }); i >= 0 {
		return n.members[i].value
	}
	return nil
}

// Map returns a copy that was written at source, in which change has replaced each single value.
func (n *Node) Map(source string, change func(value *Node) *Node) *Node {
	if n.kind == scalar {
		return change(new(*n))
	}
	copied := &Node{kind: n.kind, text: n.text, source: source, under: n.under}
	for _, item := range n.items {
		copied.items = append(copied.items, item.Map(item.source, change))
	}
	for _, m := range n.members {
		value := m.value.Map(m.value.source, change)
		if value.kind == scalar {
			m.source = value.source
		}
		copied.members = append(copied.members, member{key: m.key, source: m.source, value: value})
	}
	return copied
}

// Merge puts a value at a dotted path. An object keeps the fields of one that is
// there, and so does one that a plain "true" switches on. Anything else, a secret too, replaces what is there.
func (n *Node) Merge(path string, value *Node) {
	there := n
	for key := range strings.SplitSeq(path, ".") {
		if there != nil {
			there = there.Field(key)
		}
	}
	if parent, isSecret := secretOf(path); isSecret {
		n.put(parent, &Node{kind: object, source: value.source})
	}
	switch {
	case there == nil || there.kind != object:
		n.put(path, value)
	case value.kind == object:
		for i, m := range value.members {
			if slices.ContainsFunc(value.members[:i], func(earlier member) bool { return fold(earlier.key) == fold(m.key) }) {
				there.members = append(there.members, m) // for the decoder to report
			} else {
				n.Merge(path+"."+fold(m.key), m.value)
			}
		}
	case !isTrue(value) || there.Field("secret") != nil || there.Field("sealed") != nil:
		n.put(path, value)
	}
}

// secretOf returns the path of the secret of which a path names one form.
func secretOf(path string) (string, bool) {
	if parent, named := strings.CutSuffix(path, ".secret"); named {
		return parent, true
	}
	return strings.CutSuffix(path, ".sealed")
}

func isTrue(n *Node) bool {
	return n.kind == scalar && slices.Index(booleans, strings.ToLower(strings.TrimSpace(n.text)))%2 == 1
}
