package testsuite_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/workflows"
)

func TestStoredSchemasAreCurrent(t *testing.T) {
	t.Parallel()
	sh := harness.NewShell(t)
	for _, name := range append(workflows.Names(), "config") {
		stored, err := os.ReadFile(example(t, "schemas/"+name+".json"))
		require.NoError(t, err)
		assert.JSONEq(t, sh.Run("schema", name).Expect(0).Stdout, string(stored), "run `make schemas`")
	}
}

// An editor finds the schema as this does: by the path in the file.
func TestExamplesFitTheSchemasThatTheyName(t *testing.T) {
	t.Parallel()
	reference, checked := regexp.MustCompile(`\$schema(?:=|": ")([\w./]*schemas/\w+\.json)`), 0
	require.NoError(t, filepath.WalkDir(example(t, ""), func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // a directory has none
		if named := reference.FindSubmatch(content); named != nil && filepath.Ext(path) != ".md" {
			stored, err := os.ReadFile(filepath.Join(filepath.Dir(path), string(named[1])))
			require.NoError(t, err)
			var schema jsonschema.Schema
			require.NoError(t, json.Unmarshal(stored, &schema))
			resolved, err := schema.Resolve(nil)
			require.NoError(t, err)
			var document map[string]any
			require.NoError(t, yaml.Unmarshal(content, &document))
			assert.NoError(t, resolved.Validate(document), path)
			document["dry_rnu"] = true
			assert.Error(t, resolved.Validate(document), path)
			checked++
		}
		return err
	}))
	assert.GreaterOrEqual(t, checked, 15)
}
