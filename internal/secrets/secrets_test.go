package secrets_test

import (
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/secrets"
)

func newVault(t *testing.T) *secrets.Vault {
	key, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	env := map[string]string{"SLIPWAY_SECRET_RACK_1": "from the environment", "MAAS_API_KEY": "not for inputs"}
	return &secrets.Vault{Getenv: func(name string) string { return env[name] }, Dir: t.TempDir(), Identities: []age.Identity{key}, Recipient: key.Recipient()}
}

func TestOnlyAKeyThatWasSealedToUnseals(t *testing.T) {
	old, rotated := newVault(t), newVault(t)
	sealed, err := old.Seal("hunter2")
	require.NoError(t, err)
	_, err = rotated.Reveal(sealed)
	assert.True(t, api.IsType(err, api.SecretUnavailable))

	rotated.Identities = append(rotated.Identities, old.Identities...)
	value, err := rotated.Reveal(sealed)
	require.NoError(t, err)
	assert.Equal(t, "hunter2", value)
}

func TestANameReachesOnlyTheWorkersSecrets(t *testing.T) {
	vault := newVault(t)
	require.NoError(t, os.WriteFile(filepath.Join(vault.Dir, "notepad"), []byte("\uFEFF hunter2\r\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(vault.Dir, "lines"), []byte("a\nb\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(vault.Dir, "..", "outside"), []byte("x"), 0o600))
	for name, wanted := range map[string]string{"rack-1": "from the environment", "notepad": " hunter2", "lines": "a\nb\n", "MAAS_API_KEY": "", "../outside": ""} {
		value, err := vault.Reveal(api.Secret{Name: name})
		assert.Equal(t, wanted, value, name)
		assert.Equal(t, wanted == "", err != nil, name)
	}
}

func TestRedact(t *testing.T) {
	var r secrets.Redactor
	r.Hide("no", `p"ss word`, "")
	assert.Equal(t, `node01: -P [redacted] [redacted], ?p=[redacted] {"p":"[redacted]"} [redacted]`,
		r.Redact(`node01: -P no no, ?p=p%22ss+word {"p":"p\"ss word"} cCJzcyB3b3Jk`))
}

func TestRedactLeavesASentenceThatOnlyHasTheWord(t *testing.T) {
	var r secrets.Redactor
	r.Hide("no", "xq7")
	for said, wanted := range map[string]string{
		"no space left: node01 has no disk":            "no space left: node01 has no disk",
		"password no was refused, and so was xq7 then": "password [redacted] was refused, and so was [redacted] then",
		"ipmitool -Pno -P no chassis, p%3Dno, x=no ok": "ipmitool -P[redacted] -P [redacted] chassis, p%3D[redacted], x=[redacted] ok",
		"cannot get http://a:b#c@pdu/on?key=k&port=3":  "cannot get http://[redacted]@pdu/on?[redacted]&port=3",
	} {
		assert.Equal(t, wanted, r.Redact(said))
	}
}

func TestScreenTouchesOnlyWhatASystemSaid(t *testing.T) {
	var r secrets.Redactor
	r.Hide("no", "workload", "100", "hunter22")
	const own = "no answer: deployment 100 has no workload x"
	assert.Equal(t, own+": [redacted]", r.Screen(own+": hunter22"))

	r.Hear("bad\tsetting DEBUG=no\n")
	r.Hear(`{"message":"workload"}`)
	assert.Equal(t, own+": bad setting DEBUG=[redacted]", r.Screen(own+": bad setting DEBUG=no"))
	assert.Equal(t, own+": [redacted]", r.Screen(own+": workload"))
}
