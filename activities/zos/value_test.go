package zos

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// What a node sends must go back as it came, and stay JSON under any patch.
func FuzzValue(f *testing.F) {
	f.Add(`{"size": 18446744073709551615, "env": {"a": "1", "A": ""}, "mounts": [{"name": "d"}, null]}`, `{"SIZE": 1, "env": {"A": "2"}}`)
	f.Add(`{"a": 1, "a": {"": []}, "\ud800": 1e999}`, `[]`)
	f.Add(` "text"`, `{"a":`)
	f.Fuzz(func(t *testing.T, stored, patch string) {
		v := value(stored)
		_, _, _, _ = v.at(patch), v.items(), v.number(), v.plain()
		if !json.Valid(v) || !json.Valid([]byte(patch)) {
			return
		}
		kept := v.merged(value("{}"), strings.EqualFold)
		require.Empty(t, v.differences(kept))
		require.Len(t, kept.members(), len(v.members()))
		require.True(t, json.Valid(v.merged(value(patch), strings.EqualFold)))
	})
}
