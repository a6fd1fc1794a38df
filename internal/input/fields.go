package input

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/slipway-dev/slipway/api"
)

type field struct {
	name  string
	index []int
	info  reflect.StructField
}

// knownFields spares an inventory the reflection for each of its rows.
var knownFields sync.Map

// fieldsOf lists a struct's JSON fields, with those of embedded structs.
func fieldsOf(t reflect.Type) []field {
	if known, ok := knownFields.Load(t); ok {
		return known.([]field)
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.IsExported() && name != "" && name != "-" {
			fields = append(fields, field{name: name, index: f.Index, info: f})
		}
	}
	knownFields.Store(t, fields)
	return fields
}

// Paths lists the dotted paths of a struct's fields, and of the fields of the structs in it.
func Paths(t reflect.Type) []string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var paths []string
	if t.Kind() == reflect.Struct {
		for _, f := range fieldsOf(t) {
			paths = append(paths, f.name)
			for _, inner := range Paths(f.info.Type) {
				paths = append(paths, f.name+"."+inner)
			}
		}
	}
	return paths
}

// FieldAt returns the struct field at a dotted path of JSON names.
func FieldAt(t reflect.Type, path string) (found reflect.StructField, ok bool) {
	for name := range strings.SplitSeq(path, ".") {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		fields := fieldsOf(t)
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == name })
		if i < 0 {
			return found, false
		}
		found, t = fields[i].info, fields[i].info.Type
	}
	return found, true
}

// SecretField is a secret that an input holds.
type SecretField struct {
	Path   string
	Secret *api.Secret
}

// Secrets lists the secrets that are set in the struct that in points to.
func Secrets(in Validator) []SecretField {
	var found []SecretField
	walkSecrets(reflect.ValueOf(in), "", func(path string, secret *api.Secret) {
		found = append(found, SecretField{Path: path, Secret: secret})
	})
	return found
}

// walkSecrets reaches secrets in maps only through pointers: other map values cannot be changed in place.
func walkSecrets(v reflect.Value, path string, visit func(string, *api.Secret)) {
	switch {
	case v.Type() == reflect.TypeFor[api.Secret]():
		if secret := v.Addr().Interface().(*api.Secret); !secret.IsZero() {
			visit(path, secret)
		}
	case v.Kind() == reflect.Pointer && !v.IsNil():
		walkSecrets(v.Elem(), path, visit)
	case v.Kind() == reflect.Struct:
		for _, f := range fieldsOf(v.Type()) {
			walkSecrets(v.FieldByIndex(f.index), join(path, f.name), visit)
		}
		if v.Type() == reflect.TypeFor[api.PowerParameters]() {
			walkOtherPower(v.Addr().Interface().(*api.PowerParameters), path, visit)
		}
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			walkSecrets(v.Index(i), fmt.Sprintf("%s[%d]", path, i), visit)
		}
	case v.Kind() == reflect.Map && v.Type().Elem().Kind() == reflect.Pointer:
		entries := map[string]reflect.Value{}
		for key, entry := range v.Seq2() {
			entries[key.String()] = entry
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			walkSecrets(entries[key], join(path, key), visit)
		}
	}
}
