package zos

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	substrate "github.com/threefoldtech/tfchain/clients/tfchain-client-go"
)

type vector struct {
	Name, Challenge, Hash, Ed25519, Sr25519, Legacy string
	Deployment                                      deployment
}

func vectors(t *testing.T) (secret string, all []vector) {
	data, err := os.ReadFile("testdata/challenge-vectors.json")
	require.NoError(t, err)
	var file struct {
		Secret  string `json:"secret_hex"`
		Vectors []vector
	}
	require.NoError(t, json.Unmarshal(data, &file))
	require.Len(t, file.Vectors, 22)
	return "0x" + file.Secret, file.Vectors
}

func TestHashesAndSignaturesMatchUpstreams(t *testing.T) {
	secret, all := vectors(t)
	ed, err := substrate.NewIdentityFromEd25519Phrase(secret)
	require.NoError(t, err)
	sr, err := substrate.NewIdentityFromSr25519Phrase(secret)
	require.NoError(t, err)
	for _, v := range all {
		t.Run(v.Name, func(t *testing.T) {
			d := v.Deployment
			assert.Equal(t, v.Challenge, d.challenge("3.14.11"))
			assert.Equal(t, v.Hash, d.hash(""))
			if legacy, differs := strings.CutPrefix(v.Legacy, "different hash: "); differs {
				assert.Equal(t, legacy, d.hash("3.9.0"))
			} else if v.Legacy == "same" {
				assert.Equal(t, v.Hash, d.hash("3.9.0"))
			}

			require.NoError(t, d.sign(ed, v.Hash))
			assert.Equal(t, []signature{{TwinID: 7, Hex: v.Ed25519, Type: "ed25519"}}, d.Requirement.Signatures)
			assert.True(t, d.signedFor(ed, v.Hash))

			// sr25519 is randomised, so upstream's signature and slipway's are both verified.
			d.Requirement.Signatures = []signature{{Hex: v.Sr25519}}
			assert.True(t, d.signedFor(sr, v.Hash))
			require.NoError(t, d.sign(sr, v.Hash))
			assert.True(t, d.signedFor(sr, v.Hash))
			assert.False(t, d.signedFor(sr, strings.Repeat("0", 32)))
		})
	}
}

func TestWhatSlipwayDoesNotKnowGoesBackAsItCame(t *testing.T) {
	const received = `{"version":1,"twin_id":7,"contract_id":9,"metadata":"m","description":"","expiration":0,"novel":[1],
		"signature_requirement":{"requests":null,"weight_required":0,"signatures":null,"signature_style":""},
		"workloads":[{"version":1,"name":"a","type":"novel","data":{"big":18446744073709551615},"metadata":"","description":"","extra":{"x":null},
		"result":{"created":0,"state":"","message":"","data":null}}]}`
	var d deployment
	require.NoError(t, json.Unmarshal([]byte(received), &d))
	sent, err := json.Marshal(d)
	require.NoError(t, err)
	assert.JSONEq(t, received, string(sent))
	assert.Contains(t, string(sent), "18446744073709551615")
}

func TestMaskHidesEverySecretOfEveryType(t *testing.T) {
	_, all := vectors(t)
	secret := map[string]bool{"password": true, "wireguard_private_key": true, "hex_key": true, "hex_seed": true, "key": true, "output": true}
	checked := 0
	for _, v := range all {
		for _, w := range v.Deployment.Workloads {
			w.Data.mask("", func(...string) {}).leaves(nil, func(path []string, leaf value) {
				if (secret[path[len(path)-1]] || path[0] == "env") && leaf.text() != "" {
					checked++
					assert.Equal(t, masked, leaf.text(), "%s %v", v.Name, path)
				}
			})
		}
	}
	assert.Greater(t, checked, 10)
	assert.JSONEq(t, `{"env":{"name":"[redacted]"},"size":1}`, string(value(`{"env":{"name":"x"},"size":1}`).mask("", func(...string) {})))
}

func TestParseRelease(t *testing.T) {
	for said, logs := range map[string]bool{"3.14.11": true, "v3.10.0-rc1": true, "4.0.0": true, "v0.3.18": true, "3.9.0": false, "0.0.0-dirty": false, "banana": false, "": false} {
		assert.Equal(t, logs, parseRelease(said).logsNoOps(), said)
	}
	assert.Empty(t, parseRelease("0.0.0"), "an untagged build is unknown, not old")
}
