package testsuite_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/provider"
)

func TestDocsHaveTheProvidersAttributes(t *testing.T) {
	const path, marker = "../docs/opentofu.md", "<!-- The rest is generated: go test ./testsuite -run ProvidersAttributes -update -->\n"
	schema, err := provider.Schema(t.Context())
	require.NoError(t, err)
	require.Empty(t, schema.Diagnostics)
	reference := blockReference(t, `provider "slipway"`, schema.Provider)
	for _, name := range slices.Sorted(maps.Keys(schema.ResourceSchemas)) {
		reference += blockReference(t, name, schema.ResourceSchemas[name])
	}
	for _, name := range slices.Sorted(maps.Keys(schema.DataSourceSchemas)) {
		reference += blockReference(t, "data."+name, schema.DataSourceSchemas[name])
	}

	page, err := os.ReadFile(path)
	require.NoError(t, err)
	written, stored, found := strings.Cut(string(page), marker)
	require.True(t, found)
	if *updateTranscripts {
		require.NoError(t, os.WriteFile(path, []byte(written+marker+reference), 0o644))
		return
	}
	assert.Equal(t, reference, stored, marker)
}

func blockReference(t *testing.T, title string, schema *tfprotov6.Schema) string {
	return fmt.Sprintf("\n### `%s`\n\n%s\n\n| Attribute | Type | Meaning |\n|---|---|---|\n%s",
		title, schema.Block.Description, attributeRows(t, "", schema.Block.Attributes))
}

// attributeRows puts what is required first, and what is read-only last.
func attributeRows(t *testing.T, parent string, attributes []*tfprotov6.SchemaAttribute) string {
	var required, optional, readOnly string
	for _, a := range attributes {
		assert.NotEmpty(t, a.Description, parent+a.Name)
		rows, kind := &optional, typeName(a.ValueType())
		if a.Required {
			rows, kind = &required, kind+", required"
		} else if !a.Optional {
			rows, kind = &readOnly, kind+", read-only"
		}
		if a.WriteOnly {
			kind += ", write-only"
		}
		*rows += fmt.Sprintf("| `%s%s` | %s | %s |\n", parent, a.Name, kind, a.Description)
		if a.NestedType != nil && !strings.Contains(a.Description, "shaped like") {
			*rows += attributeRows(t, parent+a.Name+".", a.NestedType.Attributes)
		}
	}
	return required + optional + readOnly
}

func typeName(kind tftypes.Type) string {
	switch kind := kind.(type) {
	case tftypes.List:
		return "list of " + typeName(kind.ElementType) + "s"
	case tftypes.Set:
		return "set of " + typeName(kind.ElementType) + "s"
	case tftypes.Map:
		return "map of " + typeName(kind.ElementType) + "s"
	case tftypes.Object:
		return "object"
	default:
		return strings.ToLower(strings.TrimPrefix(kind.String(), "tftypes."))
	}
}
