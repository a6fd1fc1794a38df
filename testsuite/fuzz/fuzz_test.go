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
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/internal/text"
)

func inputs() []api.Input {
	return []api.Input{
		&api.EnrollInput{}, &api.ConfigureInput{}, &api.DecommissionInput{}, &api.DeleteVolumesInput{}, &api.DrainNodeInput{},
		&api.ScaleDownInput{}, &api.ScaleUpInput{}, &api.DestroyInput{}, &api.UpdateDeploymentInput{}, &api.FleetInput{},
	}
}

func examples(f *testing.F) (files [][]byte) {
	for _, pattern := range []string{"*.yaml", "*.json", "nomad/*.yaml"} {
		paths, _ := filepath.Glob("../../examples/" + pattern)
		require.NotEmpty(f, paths)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			require.NoError(f, err)
			files = append(files, data)
		}
	}
	return files
}

// checkFile holds that a file which the command line accepts reaches the workflow as the same valid request.
func checkFile(t *testing.T, data []byte) {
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
}

func FuzzFile(f *testing.F) {
	for _, data := range examples(f) {
		f.Add(data)
	}
	f.Fuzz(checkFile)
}

var scalar = regexp.MustCompile(`(?m)^[^#\n]*?\w: +([^\s{\[][^,}\n]*)|[,{] *\w+: +([^\s{\[][^,}\n]*)`)

// Most changes to a file only break its syntax. This changes one value, and so gets to the rules behind.
func FuzzField(f *testing.F) {
	var holes [][2]string
	for _, data := range examples(f) {
		for _, at := range scalar.FindAllSubmatchIndex(data, -1) {
			holes = append(holes, [2]string{string(data[:max(at[2], at[4])]), string(data[max(at[3], at[5]):])})
		}
	}
	require.NotEmpty(f, holes)
	for i := range holes {
		for _, odd := range []string{`""`, `" "`, "~", "0", "-1", "[]", "{}", "[~]", `"\0"`, `"é\xff"`} {
			f.Add(uint16(i), odd)
		}
	}
	f.Fuzz(func(t *testing.T, which uint16, value string) {
		hole := holes[int(which)%len(holes)]
		checkFile(t, []byte(hole[0]+value+hole[1]))
	})
}

// A panic here would be inside a workflow, which would then hang. Even an invalid input is asked for its subject.
func FuzzRawStart(f *testing.F) {
	for _, data := range examples(f) {
		var document map[string]any
		require.NoError(f, yaml.Unmarshal(data, &document))
		raw, err := json.Marshal(document)
		require.NoError(f, err)
		f.Add(raw)
	}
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
	for _, seed := range []string{"1.5 TiB", "rest", "1h30m", "true", "5254.0000.0001", "10.0.0.0/24", "fe80::1", "raid-10", "25%", "2.5GbE"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		for _, value := range []encoding.TextUnmarshaler{new(api.Size), new(api.Duration), new(api.LockWait), new(api.MAC), new(api.IP), new(api.Subnet), new(api.RAIDLevel), new(api.Speed)} {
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
	f.Add("::ffff:10.0.0.5=203.0.113.9")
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
