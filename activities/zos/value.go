package zos

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// value is any JSON. A workload's data is kept as one, since a node stores
// keys that slipway does not know, and they must go back as they came.
type value json.RawMessage

type member struct {
	key string
	value
}

func (v value) MarshalJSON() ([]byte, error) { return json.RawMessage(v).MarshalJSON() }

func (v *value) UnmarshalJSON(data []byte) error { return (*json.RawMessage)(v).UnmarshalJSON(data) }

func (v value) startsWith(c byte) bool { return bytes.HasPrefix(bytes.TrimSpace(v), []byte{c}) }

func (v value) isObject() bool { return v.startsWith('{') }

// members lists an object's fields in order. Anything else has none.
func (v value) members() (all []member) {
	decoder := json.NewDecoder(bytes.NewReader(v))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil
	}
	for decoder.More() {
		key, _ := decoder.Token()
		var m member
		if m.key, _ = key.(string); decoder.Decode(&m.value) != nil {
			break
		}
		all = append(all, m)
	}
	return all
}

func object(members []member) value {
	var fields []string
	for _, m := range members {
		fields = append(fields, string(encode(m.key))+":"+string(m.value))
	}
	return value("{" + strings.Join(fields, ",") + "}")
}

func encode[T string | []value](plain T) value {
	data, _ := json.Marshal(plain) // both always encode
	return data
}

// at follows a dotted path. Keys match in any case, as they do on a node.
func (v value) at(path string) value {
	for key := range strings.SplitSeq(path, ".") {
		members := v.members()
		i := slices.IndexFunc(members, func(m member) bool { return strings.EqualFold(m.key, key) })
		if i < 0 {
			return nil
		}
		v = members[i].value
	}
	return v
}

func (v value) items() (items []value) {
	_ = json.Unmarshal(v, &items)
	return items
}

func (v value) text() (text string) {
	_ = json.Unmarshal(v, &text)
	return text
}

func (v value) number() uint64 {
	n, _ := strconv.ParseUint(string(bytes.TrimSpace(v)), 10, 64)
	return n
}

func (v value) flag() bool { return v.startsWith('t') }

// merged lays a patch over v: objects are merged, and anything else is replaced.
// A node reads a field's name in any case, but not the name of a variable in env.
func (v value) merged(patch value, sameKey func(a, b string) bool) value {
	if !v.isObject() || !patch.isObject() {
		return patch
	}
	members := v.members()
	for _, p := range patch.members() {
		switch i := slices.IndexFunc(members, func(m member) bool { return sameKey(m.key, p.key) }); {
		case i < 0:
			members = append(members, p)
		case p.key == "env":
			members[i].value = members[i].merged(p.value, func(a, b string) bool { return a == b })
		default:
			members[i].value = members[i].merged(p.value, sameKey)
		}
	}
	return object(members)
}

// leaves visits every string, number and boolean with the keys that lead to it, in order.
func (v value) leaves(path []string, visit func(path []string, leaf value)) {
	switch {
	case v.isObject():
		for _, m := range v.members() {
			m.leaves(append(slices.Clone(path), m.key), visit)
		}
	case v.startsWith('['):
		for i, item := range v.items() {
			item.leaves(append(slices.Clone(path), strconv.Itoa(i)), visit)
		}
	case len(v) > 0 && !v.startsWith('n'):
		visit(path, v)
	}
}

// plain is a leaf without its quotes.
func (v value) plain() string {
	if v.startsWith('"') {
		return v.text()
	}
	return string(bytes.TrimSpace(v))
}

// differences lists the top-level keys under which two objects differ. A node reads a missing field as its zero value.
func (v value) differences(other value) []string {
	flatten := func(v value) map[string]string {
		flat := map[string]string{}
		v.leaves(nil, func(path []string, leaf value) {
			if path[0] == "env" || !slices.Contains([]string{`""`, "0", "false"}, string(leaf)) {
				flat[strings.Join(path, ".")] = "=" + leaf.plain()
			}
		})
		return flat
	}
	a, b := flatten(object(v.members())), flatten(object(other.members()))
	keys := map[string]bool{}
	for _, path := range slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b))) {
		if key, _, _ := strings.Cut(path, "."); a[path] != b[path] {
			keys[key] = true
		}
	}
	return slices.Sorted(maps.Keys(keys))
}
