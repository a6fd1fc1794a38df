package provider

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// attributesOf gives each field of one of api's structs an optional attribute, so that the two cannot disagree.
func attributesOf(t reflect.Type, except ...string) map[string]schema.Attribute {
	attributes := map[string]schema.Attribute{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && !slices.Contains(except, name) {
			attributes[name] = attributeOf(field.Type, field.Tag.Get("jsonschema"), except)
		}
	}
	return attributes
}

func attributeOf(t reflect.Type, about string, except []string) schema.Attribute {
	switch {
	case t == reflect.TypeFor[api.Secret]():
		return schema.StringAttribute{Optional: true, Sensitive: true, WriteOnly: true, Description: about}
	case t.Kind() == reflect.Pointer:
		return attributeOf(t.Elem(), about, except)
	case t.Kind() == reflect.Struct:
		return schema.SingleNestedAttribute{Optional: true, Description: about, Attributes: attributesOf(t, except...)}
	case t.Kind() == reflect.Bool:
		return schema.BoolAttribute{Optional: true, Description: about}
	case t.Kind() == reflect.Int:
		return schema.Int64Attribute{Optional: true, Description: about}
	case t.Kind() == reflect.Slice:
		return schema.ListAttribute{Optional: true, Description: about, ElementType: types.StringType}
	default:
		return schema.StringAttribute{Optional: true, Description: about}
	}
}

// optionsOf is an attribute with the fields of an input, but for the common ones and those that the resource sets.
func optionsOf[In api.Input](about string, except ...string) schema.Attribute {
	return attributeOf(reflect.TypeFor[In](), about, slices.Concat(except, input.Paths(reflect.TypeFor[api.Options]())))
}

// fields are known values of a manifest, under an input's dotted paths.
type fields map[string]attr.Value

// with adds the attributes of an object, which may be null.
func (f fields) with(options types.Object) fields {
	maps.Copy(f, options.Attributes())
	return f
}

// decode reads the values as the command reads a file, with the same checks and messages. A layout is YAML or JSON text.
func (f fields) decode(into input.Validator) error {
	tree := input.Empty()
	for _, path := range slices.Sorted(maps.Keys(f)) {
		written, isText := f[path].(types.String)
		if path != "layout" || !isText || written.IsNull() {
			put(tree, path, f[path])
			continue
		}
		layout, err := input.Parse(path, []byte(written.ValueString()))
		if err != nil {
			return err
		}
		if !layout.IsObject() {
			return api.Errorf(api.InvalidInput, "layout: must be the text of a layout; write yamlencode({...}) or file(\"layout.yaml\")")
		}
		tree.Merge(path, layout)
	}
	return input.Decode(tree, into).Err()
}

func put(tree *input.Node, path string, value attr.Value) {
	if value.IsNull() {
		return
	}
	putAll := func(members map[string]attr.Value) {
		tree.Merge(path, input.Empty())
		for _, name := range slices.Sorted(maps.Keys(members)) {
			put(tree, path+"."+name, members[name])
		}
	}
	switch value := value.(type) {
	case types.String:
		tree.Set(path, value.ValueString(), "")
	case types.Bool:
		tree.Set(path, strconv.FormatBool(value.ValueBool()), "")
	case types.Int64:
		tree.Set(path, strconv.FormatInt(value.ValueInt64(), 10), "")
	case types.List:
		tree.SetList(path, textsOf(value), "")
	case types.Set:
		tree.SetList(path, slices.Sorted(slices.Values(textsOf(value))), "")
	case types.Map:
		putAll(value.Elements())
	case types.Object:
		putAll(value.Attributes())
	}
}

// textsOf reads a list or a set of strings.
func textsOf(collection interface{ Elements() []attr.Value }) (texts []string) {
	for _, element := range collection.Elements() {
		texts = append(texts, element.(types.String).ValueString())
	}
	return texts
}

func valuesOf(texts []string) []attr.Value {
	values := make([]attr.Value, len(texts))
	for i, text := range texts {
		values[i] = types.StringValue(text)
	}
	return values
}

func listOf(texts []string) types.List { return types.ListValueMust(types.StringType, valuesOf(texts)) }

func setOf(texts []string) types.Set { return types.SetValueMust(types.StringType, valuesOf(texts)) }

// settle gives an attribute that the plan has left open its value. What the plan has promised must stay.
func settle[V attr.Value](attribute *V, value V) {
	if (*attribute).IsUnknown() {
		*attribute = value
	}
}
