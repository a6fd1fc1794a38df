package input_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

func TestAnUnknownPowerParameterIsSealedAndArrivesWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	forms := []string{`"hush"`, `7777`, `["hush", "hush2"]`, `""`, `[]`, `{"secret": "NAME"}`}
	for range 300 {
		file := enrollment
		for i := range random.IntN(4) {
			file += fmt.Sprintf("  new_%d: %s\n", i, forms[random.IntN(len(forms))])
		}
		if random.IntN(2) == 0 {
			file += "  power_user: {secret: USER}\n"
		}
		var in, strict, loose api.EnrollInput
		require.NoError(t, read(file, &in), file)
		for _, field := range input.Secrets(&in) {
			if _, plain := field.Secret.Plain(); plain {
				*field.Secret = api.Secret{Sealed: "AAAA"}
			}
		}
		sent, err := json.Marshal(in)
		require.NoError(t, err)
		require.NotRegexp(t, "hush|7777", string(sent))
		require.Equal(t, strings.Count(file, "hush")+strings.Count(file, "7777"), strings.Count(string(sent), "AAAA"))
		require.Empty(t, input.DecodeJSON(sent, &strict))
		require.NoError(t, json.Unmarshal(sent, &loose))
		require.Equal(t, in, strict)
		require.Equal(t, in, loose)
	}
}

func TestWhatMAASPrintsCanBePasted(t *testing.T) {
	var in api.EnrollInput
	require.NoError(t, read(`hostname: n1
power_type: ipmi
power_parameters: {"power_address": "198.18.0.1", "k_g": "", "mac_address": "", "cipher_suite_id": 17, "power_verify_ssl": "", "workaround_flags": [""], "new": ""}`, &in))
	assert.Equal(t, []api.PowerParameter{
		{Name: "power_address", Values: []string{"198.18.0.1"}},
		{Name: "cipher_suite_id", Values: []string{"17"}},
		{Name: "workaround_flags", Values: []string{""}},
	}, in.PowerParameters.List())
}
