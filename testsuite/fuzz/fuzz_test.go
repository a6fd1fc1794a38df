// Package fuzz_test feeds slipway's parsers anything. It imports nothing
// heavy, because fuzzing compiles every dependency again.
package fuzz_test

import (
	"bytes"
	"encoding"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/internal/text"
)

func inputs() []api.Input {
	return []api.Input{
		&api.EnrollInput{}, &api.ConfigureInput{}, &api.DecommissionInput{}, &api.DeleteVolumesInput{}, &api.DrainNodeInput{},
		&api.ScaleDownInput{}, &api.ScaleUpInput{}, &api.DestroyInput{}, &api.UpdateDeploymentInput{},
	}
}

func addExamples(f *testing.F) {
	for _, pattern := range []string{"*.yaml", "*.json", "nomad/*.yaml"} {
		paths, _ := filepath.Glob("../../examples/" + pattern)
		require.NotEmpty(f, paths)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			require.NoError(f, err)
			f.Add(data)
		}
	}
}

// A file that the command line accepts must reach the workflow as the same valid request.
func FuzzFile(f *testing.F) {
	addExamples(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, err := input.Read("in.yaml", bytes.NewReader(data))
		if err != nil {
			require.True(t, api.IsType(err, api.InvalidInput), "%v", err)
			return
		}
		for i, in := range inputs() {
			if len(input.Decode(parsed, in)) > 0 {
				continue
			}
			for _, field := range input.Secrets(in) {
				if _, plain := field.Secret.Plain(); plain {
					*field.Secret = api.Secret{Sealed: "AAAA"}
				}
			}
			sent, err := json.Marshal(in)
			require.NoError(t, err)
			received := inputs()[i]
			require.Empty(t, input.DecodeJSON(sent, received), "%s", sent)
			again, err := json.Marshal(received)
			require.NoError(t, err)
			require.Equal(t, string(sent), string(again))
			require.True(t, utf8.ValidString(api.RunID(in)), "Temporal refuses the ID %q", api.RunID(in))
		}
	})
}

// A panic here would be inside a workflow, which would then hang. Even an invalid input is asked for its subject.
func FuzzRawStart(f *testing.F) {
	addExamples(f)
	f.Add([]byte(`{"nodes": [null, {"address": "10.0.0.1", "config": {"secret": "A"}}], "set": [null], "volumes": [""], "layout": {"disks": [null]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, in := range inputs() {
			problems := input.DecodeJSON(data, in)
			require.True(t, utf8.ValidString(text.Keyword(in.Subject())))
			if len(problems) == 0 {
				_, err := json.Marshal(in)
				require.NoError(t, err, "a plain secret got through")
			}
		}
	})
}

// What a value is written as must read back as that value.
func FuzzValue(f *testing.F) {
	for _, seed := range []string{"1.5 TiB", "rest", "1h30m", "true", "5254.0000.0001", "10.0.0.0/24", "fe80::1", "raid-10"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		for _, value := range []encoding.TextUnmarshaler{new(api.Size), new(api.Duration), new(api.LockWait), new(api.MAC), new(api.IP), new(api.Subnet), new(api.RAIDLevel)} {
			if value.UnmarshalText([]byte(typed)) != nil {
				continue
			}
			written, err := json.Marshal(value)
			require.NoError(t, err)
			again := reflect.New(reflect.TypeOf(value).Elem()).Interface()
			require.NoError(t, json.Unmarshal(written, again), "%T %s", value, written)
			require.Equal(t, value, again)
		}
	})
}

func FuzzAddressMap(f *testing.F) {
	f.Add("10.0.0.5=203.0.113.9:50000, fd00::1 = [::1]")
	f.Fuzz(func(t *testing.T, typed string) {
		m, err := reach.NewMap(reach.SplitMap(typed), 50000)
		if err != nil {
			return
		}
		for from := range m {
			to, found := m.Dial(reach.Canonical(from), 50000)
			require.True(t, found, "the entry for %s can never be used", from)
			_, _, err := net.SplitHostPort(to)
			require.NoError(t, err)
		}
	})
}

func FuzzText(f *testing.F) {
	f.Add("a\n\x1b[2J\u009b\u202e\xff'\"")
	f.Fuzz(func(t *testing.T, said string) {
		var shown strings.Builder
		require.NoError(t, json.NewEncoder(text.InertJSON{Writer: &shown}).Encode(said))
		var read string
		require.NoError(t, json.Unmarshal([]byte(shown.String()), &read))
		require.Equal(t, string([]rune(said)), read)
		for _, inert := range []string{text.Line(said), text.Markdown(said), text.Keyword(said), strings.TrimSuffix(shown.String(), "\n")} {
			require.True(t, utf8.ValidString(inert) && !strings.ContainsFunc(inert, unicode.IsControl), "%q", inert)
		}
	})
}
