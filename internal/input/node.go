// Package input reads inputs and config files strictly into typed structs.
// Files, flags and raw JSON all become one tree of text with positions, so a
// value is never reinterpreted on the way and every problem can be located.
package input

import (
	"fmt"
	"slices"
	"strings"
)

type kind int

const (
	null kind = iota
	scalar
	list
	object
)

// Node is a parsed value and where it was written.
type Node struct {
	kind kind
	// text is a scalar as typed. A YAML null keeps its spelling here too.
	text    string
	items   []*Node
	members []member
	source  string
	// under is what was written here before a flag set a field inside it.
	under *Node
	adds  bool
}

type member struct {
	key    string
	source string
	value  *Node
}

// Empty returns an object with no fields.
func Empty() *Node { return &Node{kind: object} }

// Set puts a value at a dotted path, over whatever is there. source names the flag.
func (n *Node) Set(path, value, source string) {
	n.put(path, &Node{kind: scalar, text: value, source: source})
}

// SetList is Set for a list of values.
func (n *Node) SetList(path string, values []string, source string) {
	items := make([]*Node, len(values))
	for i, value := range values {
		items[i] = &Node{kind: scalar, text: value, source: source}
	}
	n.put(path, &Node{kind: list, items: items, source: source})
}

// AddToList is SetList for a field of n itself, whose items stay.
func (n *Node) AddToList(key string, values []string, source string) {
	added := List(values, source)
	switch there := n.Field(key); {
	case there == nil || there.kind == null:
	case there.kind == list:
		added.items = slices.Concat(there.items, added.items)
	default:
		added.items = slices.Insert(added.items, 0, there)
	}
	added.adds = true
	n.put(key, added)
}

// Adds reports whether a list came from AddToList, and so overrules nothing.
func (n *Node) Adds() bool { return n.adds }

// IsOn reports whether a field is given, as anything but false.
func (n *Node) IsOn(key string) bool {
	return slices.ContainsFunc(n.members, func(m member) bool { return fold(m.key) == key && m.value.kind != null && !isFalse(m.value) })
}

func (n *Node) put(path string, value *Node) {
	key, rest, nested := strings.Cut(path, ".")
	if n.kind != object {
		*n = Node{kind: object, source: value.source, under: new(*n)}
	}
	i := slices.IndexFunc(n.members, func(m member) bool { return fold(m.key) == key })
	if i < 0 {
		i = len(n.members)
		n.members = append(n.members, member{key: key, source: value.source, value: Empty()})
	}
	if nested {
		n.members[i].value.put(rest, value)
		return
	}
	n.members[i] = member{key: key, source: value.source, value: value}
}

// fold is how a key in a file is compared with a field's name.
func fold(key string) string { return strings.ToLower(strings.TrimSpace(key)) }

func position(file string, line int) string {
	if file == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", file, line)
}

func (k kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "an object"}[k]
}
