package input

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

func TestAHugeListIsRefusedBeforeItIsParsed(t *testing.T) {
	for _, size := range []int{5_000_000, 20_000_000} {
		for _, shape := range [][2]string{{"", "- a\n"}, {"[", "a,"}, {"{", "a,"}, {"- &a {a: b}\n", "- *a\n"}, {"machines:\n", " a:\n"}, {"", "? a\n"}, {"[", "[],"}} {
			data := []byte(shape[0] + strings.Repeat(shape[1], size/len(shape[1])))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := Parse("list.yaml", data)
			runtime.ReadMemStats(&after)
			require.ErrorContains(t, err, "the most for YAML", shape)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size), shape)
		}
	}
}

func TestAListMayBeAsLongAsAFleet(t *testing.T) {
	for _, shape := range [][3]string{{"", "- a\n", "- a"}, {"{", "a,", "a}"}, {"[", `"a",`, `"a"]`}} {
		_, err := Parse("stdin", []byte(shape[0]+strings.Repeat(shape[1], 49_999)+shape[2]))
		require.NoError(t, err)
		_, err = Parse("stdin", []byte(shape[0]+strings.Repeat(shape[1], 50_000)+shape[2]))
		assert.ErrorContains(t, err, "more than 50,000 rows")
	}
}

func TestAliasesCannotMultiplyAListBeyondTheLimit(t *testing.T) {
	list := "- &a [" + strings.Repeat("a,", 1000) + "]\n" + strings.Repeat("- *a\n", 1000) + "#" + strings.Repeat(" ", 2_000_000)
	_, err := Parse("list.yaml", []byte(list))
	assert.ErrorContains(t, err, "repeat too often")
}

func nodesIn(y *yaml.Node) int {
	count := 1
	for _, child := range y.Content {
		count += nodesIn(child)
	}
	return count
}

func TestTheCountOfValuesBoundsWhatTheParserBuilds(t *testing.T) {
	pieces := []string{"a", `"b"`, ": ", ":", ",", "- ", "? ", "[", "]", "{", "}", "\n", "\n  ", "&x ", "*x ", " # c\n"}
	rapid.Check(t, func(t *rapid.T) {
		for range 100 {
			data := []byte(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 12).Draw(t, "pieces"), ""))
			var document yaml.Node
			if yaml.Unmarshal(data, &document) == nil {
				require.LessOrEqual(t, nodesIn(&document), 3*countValues(data)+4, "%q", data)
			}
		}
	})
}
