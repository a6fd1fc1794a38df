package maas

import (
	"compress/gzip"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The comparison must see fields that no Go type names, so it works on bare JSON.
type (
	value  = any
	object = map[string]value
)

type exchange struct {
	By, Method, Path string
	Form             url.Values
	Status           int
	ContentType      string `json:"content_type"`
	RetryAfter       string `json:"retry_after"`
	Body             value
}

func (e exchange) isRead() bool { return e.Method == http.MethodGet }

func loadRecording(t *testing.T, name string) []exchange {
	file, err := os.Open("testdata/" + name + ".json.gz")
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	text, err := gzip.NewReader(file)
	require.NoError(t, err)
	var recording struct {
		Exchanges []exchange
		Shared    []value
	}
	require.NoError(t, json.NewDecoder(text).Decode(&recording))
	for i, e := range recording.Exchanges {
		recording.Exchanges[i].Body = expand(e.Body, recording.Shared)
	}
	return recording.Exchanges
}

func expand(v value, shared []value) value {
	switch v := v.(type) {
	case []value:
		return each(v, func(item value) value { return expand(item, shared) })
	case object:
		if index, ok := v["$"].(float64); ok {
			return expand(shared[int(index)], shared)
		}
		out := object{}
		for key, item := range v {
			out[key] = expand(item, shared)
		}
		return out
	default:
		return v
	}
}

// at follows keys into objects, and returns the zero value if there is no T there.
func at[T any](v value, keys ...string) T {
	for _, key := range keys {
		o, _ := v.(object)
		v = o[key]
	}
	found, _ := v.(T)
	return found
}

// nodesIn returns the machines and controllers of a reply.
func nodesIn(body value) []value {
	return where(append([]value{body}, at[[]value](body)...), func(v value) bool { return at[string](v, "fqdn") != "" })
}

func mediaOf(e exchange) string {
	media, _, _ := strings.Cut(e.ContentType, ";")
	return media
}
