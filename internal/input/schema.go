package input

import (
	"encoding"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/slipway-dev/slipway/api"
)

// Schema describes a struct type as JSON Schema, for editors.
func Schema(t reflect.Type, title string) (*jsonschema.Schema, error) {
	special := map[reflect.Type]*jsonschema.Schema{}
	if err := findSpecial(t, special); err != nil {
		return nil, err
	}
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: special})
	if err != nil {
		return nil, err
	}
	schema.Schema, schema.Title = "https://json-schema.org/draft/2020-12/schema", title
	schema.Properties["$schema"] = &jsonschema.Schema{Type: "string"}
	return schema, nil
}

// findSpecial collects the types below t that are not written as their Go kind suggests.
func findSpecial(t reflect.Type, special map[reflect.Type]*jsonschema.Schema) error {
	value := reflect.New(t).Interface()
	if enum, ok := value.(api.Enum); ok {
		special[t] = &jsonschema.Schema{Type: "string"}
		for _, v := range enum.Values() {
			special[t].Enum = append(special[t].Enum, v)
		}
		return nil
	}
	if textual, ok := value.(encoding.TextUnmarshaler); ok && t != reflect.TypeFor[api.PowerType]() {
		switch {
		case textual.UnmarshalText([]byte("true")) == nil:
			special[t] = &jsonschema.Schema{Types: []string{"string", "boolean"}}
		case textual.UnmarshalText([]byte("1")) == nil:
			special[t] = &jsonschema.Schema{Types: []string{"string", "integer"}}
		default:
			special[t] = &jsonschema.Schema{Type: "string"}
		}
		return nil
	}
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		return findSpecial(t.Elem(), special)
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, f := range fieldsOf(t) {
		if err := findSpecial(f.info.Type, special); err != nil {
			return err
		}
	}
	_, short := value.(api.Shorthand)
	_, power := value.(*api.PowerParameters)
	if !short && !power || special[t] != nil {
		return nil
	}
	long, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: special})
	if err != nil {
		return err
	}
	if special[t] = long; power {
		openPowerSchema(long)
	} else {
		long.Type, long.Types = "", []string{"object", "string", "number", "boolean"}
	}
	return nil
}
