package input

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Validator is a struct that can check itself once it is filled.
type Validator interface {
	Validate() api.Problems
}

// Decode fills the struct that into points to from what a person wrote, and
// validates it. Field names may be in any case.
func Decode(n *Node, into Validator) api.Problems {
	return (&decoder{key: fold}).run(n, into)
}

// DecodeJSON is Decode for what a program sent: field names must be exact,
// and a plain secret is a problem, since it is in the history by now.
func DecodeJSON(data []byte, into Validator) api.Problems {
	if len(data) == 0 {
		data = []byte("{}")
	}
	n, err := parseJSON("", data)
	if err != nil {
		return api.Problems{{Message: err.Error()}}
	}
	return (&decoder{key: func(key string) string { return key }, raw: true}).run(n, into)
}

type decoder struct {
	key      func(string) string
	raw      bool
	problems api.Problems
	sources  map[string]string
	// unread holds the fields that were written but could not be read.
	unread []string
}

func (d *decoder) run(n *Node, into Validator) api.Problems {
	d.sources = map[string]string{"": n.source}
	d.value(n, reflect.ValueOf(into).Elem(), "")
	for _, p := range into.Validate() {
		// A field that could not be read would only be reported again, as missing.
		if !slices.ContainsFunc(d.unread, func(field string) bool { return within(p.Field, field) || within(field, p.Field) }) {
			p.Source = d.sourceOf(p.Field)
			d.problems = append(d.problems, p)
		}
	}
	return d.problems
}

func within(path, parent string) bool {
	return parent == "" || path == parent || strings.HasPrefix(path, parent+".") || strings.HasPrefix(path, parent+"[")
}

// sourceOf locates a field, or for a missing one the nearest thing around it.
func (d *decoder) sourceOf(path string) string {
	for {
		if source, ok := d.sources[path]; ok {
			return source
		}
		path = path[:max(strings.LastIndexAny(path, ".["), 0)]
	}
}

func (d *decoder) fail(path, format string, args ...any) {
	d.problems = append(d.problems, api.Problem{Field: path, Source: d.sourceOf(path), Message: fmt.Sprintf(format, args...)})
	d.unread = append(d.unread, path)
}

func (d *decoder) value(n *Node, v reflect.Value, path string) {
	if secret, ok := v.Addr().Interface().(*api.Secret); ok {
		d.secret(n, secret, path)
		return
	}
	if power, ok := v.Addr().Interface().(*api.PowerParameters); ok && n.kind == object {
		d.powerParameters(n, power, path)
		return
	}
	_, textual := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch {
	case n.kind == null && (n.text == "" || v.Type() != reflect.TypeFor[*api.Secret]()):
	case v.Kind() == reflect.Pointer && v.Type().Implements(reflect.TypeFor[api.Shorthand]()) && v.Type() != reflect.TypeFor[*api.Secret]() && isFalse(n):
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(n, v.Elem(), path)
	case n.kind == object && v.Kind() == reflect.Struct && !textual:
		d.object(n, v, path)
	case n.kind == object && v.Kind() == reflect.Map:
		d.entries(n, v, path)
	case n.kind == list && v.Kind() == reflect.Slice && !textual:
		v.Set(reflect.MakeSlice(v.Type(), len(n.items), len(n.items)))
		for i, item := range n.items {
			itemPath := fmt.Sprintf("%s[%d]", path, i)
			d.sources[itemPath] = item.source
			if item.kind == null {
				d.fail(itemPath, "is empty; fill it in or remove it")
			}
			d.value(item, v.Index(i), itemPath)
		}
	case n.kind == scalar:
		if err := setScalar(v, n.text); err != nil {
			d.fail(path, "%v", err)
		}
	default:
		d.fail(path, "is %s, but must be %s", n.kind, wanted(v))
	}
}

func (d *decoder) object(n *Node, v reflect.Value, path string) {
	fields := fieldsOf(v.Type())
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	// With `deploy: noble` in the file, a flag for the kernel must not lose the series.
	if n.under != nil && (path == "" || !isFalse(n.under)) {
		d.value(n.under, v, path)
	}
	var seen []string
	for _, m := range n.members {
		name := d.key(m.key)
		fieldPath := join(path, name)
		d.sources[fieldPath] = m.source
		switch i := slices.Index(names, name); {
		case name == "$schema" && path == "":
		case i < 0:
			d.unknown(m, path, names)
		case slices.Contains(seen, name):
			d.fail(fieldPath, "is given twice; keep one")
		default:
			seen = append(seen, name)
			d.field(m.value, v.FieldByIndex(fields[i].index), fields[i], fieldPath)
		}
	}
}

// field refuses a written zero where the tag `nonzero` says that it would be taken for the default.
func (d *decoder) field(n *Node, v reflect.Value, f field, path string) {
	d.value(n, v, path)
	if fix, nonzero := f.info.Tag.Lookup("nonzero"); nonzero && n.kind == scalar && v.IsZero() && !slices.Contains(d.unread, path) {
		d.fail(path, "cannot be zero; %s, or leave the field out", fix)
	}
}

func (d *decoder) unknown(m member, path string, names []string) {
	name := d.key(m.key)
	if m.value.kind == null && !slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) }) && path != "" {
		// In {power_pass: a,b} or {power_pass:ab} the stray key is part of a password.
		d.problems = append(d.problems, api.Problem{
			Field: path, Source: m.source,
			Message: "has an unknown field with no value; put a space after each colon, and quote values that hold a comma",
		})
		return
	}
	d.fail(join(path, text.Clip(name, 60)), "unknown field; %s", text.Suggest(name, names))
	for _, known := range names {
		if text.Near(name, known) {
			d.unread = append(d.unread, join(path, known))
		}
	}
}

func (d *decoder) entries(n *Node, v reflect.Value, path string) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, m := range n.members {
		key, entryPath := reflect.ValueOf(m.key).Convert(v.Type().Key()), join(path, m.key)
		d.sources[entryPath] = m.source
		if v.MapIndex(key).IsValid() {
			d.fail(entryPath, "is given twice; keep one")
			continue
		}
		entry := reflect.New(v.Type().Elem()).Elem()
		d.value(m.value, entry, entryPath)
		v.SetMapIndex(key, entry)
	}
}

// secret never repeats what was written, whatever is wrong with it.
func (d *decoder) secret(n *Node, secret *api.Secret, path string) {
	const forms = `{"secret": "NAME"} or {"sealed": "..."}`
	one := n.kind == object && len(n.members) == 1 && n.members[0].value.kind == scalar && n.members[0].value.text != ""
	switch {
	case n.kind == null && n.text != "":
		d.fail(path, "YAML reads this as no value; put it in quotes if it is the secret, or else remove the field")
	case n.kind == null, n.kind == scalar && n.text == "", d.raw && n.kind == object && len(n.members) == 0:
	case n.kind == scalar && d.raw:
		d.fail(path, "is a plain secret, which is now stored in the workflow's history: rotate it, then pass %s", forms)
	case n.kind == scalar:
		_ = secret.SetShorthand(n.text) // never fails
	case one && d.key(n.members[0].key) == "secret":
		secret.Name = strings.TrimSpace(n.members[0].value.text)
	case one && d.key(n.members[0].key) == "sealed":
		secret.Sealed = strings.Join(strings.Fields(n.members[0].value.text), "")
	default:
		d.fail(path, "must be %s; in a file it may also be the value itself, in quotes if it starts with { or [", forms)
	}
}

// booleans are the spellings of false and true, in pairs.
var booleans = []string{"false", "true", "no", "yes", "off", "on", "n", "y", "0", "1"}

// isFalse is how an optional object with a shorthand is switched off: `deploy: false`.
func isFalse(n *Node) bool {
	return n.kind == scalar && slices.Index(booleans, strings.ToLower(strings.TrimSpace(n.text)))%2 == 0
}

func setScalar(v reflect.Value, typed string) error {
	// Spaces around a value are a slip. Line breaks mean that it is free text.
	if !strings.Contains(typed, "\n") {
		typed = strings.TrimSpace(typed)
	}
	switch target := v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(typed))
	case api.Shorthand:
		return target.SetShorthand(typed)
	case api.Enum:
		values := target.Values()
		if i := slices.IndexFunc(values, func(value string) bool { return spelling(value) == spelling(typed) }); i >= 0 {
			v.SetString(values[i])
		} else if typed != "" {
			return fmt.Errorf("%q is not known; %s", typed, text.Suggest(typed, values))
		}
		return nil
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(typed)
	case v.Kind() == reflect.Bool:
		i := slices.Index(booleans, strings.ToLower(typed))
		if i < 0 {
			return fmt.Errorf("%q is neither true nor false", typed)
		}
		v.SetBool(i%2 == 1)
	case v.CanInt():
		number, err := strconv.ParseInt(typed, 10, v.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number; write digits only", typed)
		}
		v.SetInt(number)
	case v.CanUint():
		number, err := strconv.ParseUint(typed, 10, v.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number from 0 up; write digits only", typed)
		}
		v.SetUint(number)
	default:
		return fmt.Errorf("is a single value, but must be %s", wanted(v))
	}
	return nil
}

// spelling is how a value is compared with those of an enum.
func spelling(value string) string {
	return strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(value))
}

func wanted(v reflect.Value) string {
	_, textual := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch {
	case textual:
		return "a single value"
	case v.Kind() == reflect.Slice:
		return "a list, such as [a, b]"
	case v.Kind() == reflect.Struct, v.Kind() == reflect.Map:
		return "an object with named fields"
	default:
		return "a single value"
	}
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}
