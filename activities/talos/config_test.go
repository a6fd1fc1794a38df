package talos

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Whatever follows a secret in a config, a config that is accepted has that secret hidden.
func FuzzConfig(f *testing.F) {
	for _, seed := range []string{
		"", "  type: worker\n  ca: {crt: AAAA}\ncluster: {id: x}\n---\nkind: HostnameConfig\nhostname: w-4\n",
		"a: &a [*a]\n", "a: &a {b: c}\n<<: *a\n", "---\n---\n~\n", "? [a]\n: b\n", "\t\xff",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		documents, secrets, err := parseConfig("machine:\n  token: \"planted.token\"\n" + rest)
		if err == nil {
			require.NotEmpty(t, documents)
			require.Contains(t, secrets, "planted.token")
		}
	})
}
