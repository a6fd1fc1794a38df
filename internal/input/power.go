package input

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/slipway-dev/slipway/api"
)

// Power parameters are the one object whose names are not all known: only the site can say which exist.

func (d *decoder) powerParameters(n *Node, p *api.PowerParameters, path string) {
	named := &Node{kind: object, source: n.source, under: n.under}
	seen := map[string]bool{}
	for _, m := range n.members {
		name := d.key(m.key)
		fieldPath, repeated := join(path, name), seen[name]
		seen[name] = true
		switch {
		case m.value.kind == null || !api.IsPowerName(name):
			named.members = append(named.members, m) // for object to judge
		case repeated:
			d.sources[fieldPath] = m.source
			d.fail(fieldPath, "is given twice; keep one")
		case m.value.kind == scalar && m.value.text == "":
			// MAAS prints a parameter that is not set as empty.
		case !api.HasPowerField(name, m.value.kind == object):
			d.sources[fieldPath] = m.source
			if value := d.powerValue(m.value, fieldPath); len(value) > 0 {
				p.SetOther(name, value)
			}
		default:
			if f, _ := FieldAt(reflect.TypeOf(p), name); f.Type.Kind() == reflect.Slice && m.value.kind == scalar {
				m.value = List(strings.Split(m.value.text, ","), m.value.source)
			}
			named.members = append(named.members, m)
		}
	}
	d.object(named, reflect.ValueOf(p).Elem(), path)
}

// powerValue takes what a person wrote for a secret. What a program sent is stored by now, and the plan asks MAAS about it.
func (d *decoder) powerValue(n *Node, path string) (value api.PowerValue) {
	items := []*Node{n}
	if n.kind == list {
		items = n.items
	}
	for _, written := range items {
		var item api.PowerItem
		if d.raw && written.kind == scalar {
			item.Clear = written.text
		} else {
			d.secret(written, &item.Secret, path)
		}
		if item != (api.PowerItem{}) {
			value = append(value, item)
		}
	}
	return value
}

func walkOtherPower(p *api.PowerParameters, path string, visit func(string, *api.Secret)) {
	for _, name := range slices.Sorted(maps.Keys(p.Other)) {
		for i := range p.Other[name] {
			itemPath := join(path, name)
			if i > 0 {
				itemPath += fmt.Sprintf("[%d]", i)
			}
			walkSecrets(reflect.ValueOf(&p.Other[name][i].Secret), itemPath, visit)
		}
	}
}

// openPowerSchema lets in any parameter, and the forms in which MAAS prints the known ones.
func openPowerSchema(schema *jsonschema.Schema) {
	schema.AdditionalProperties = &jsonschema.Schema{Description: "Any other parameter that the site's MAAS describes. It is sealed like a secret."}
	for name, property := range schema.Properties {
		switch {
		case !api.IsHarmlessPower(name):
		case property.Type == "string":
			property.Type, property.Types = "", []string{"string", "number"}
		default:
			property.Types = append(slices.Clone(property.Types), "string")
		}
	}
}
