package statedir_test

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/worker/statedir"
)

func TestCommandsThatStartTogetherGetOneKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "state")
	keys := make([]string, 8)
	var started sync.WaitGroup
	for i := range keys {
		started.Go(func() {
			dir, err := statedir.Open(path)
			assert.NoError(t, err)
			key, _ := os.ReadFile(dir.Path(statedir.SealingKey))
			keys[i] = string(key)
		})
	}
	started.Wait()
	for _, key := range keys {
		assert.Equal(t, keys[0], key)
		assert.Contains(t, key, "AGE-SECRET-KEY-")
	}
}

func TestAnotherUsersDirectoryIsRefused(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a directory away")
	}
	used, empty := filepath.Join(t.TempDir(), "state"), t.TempDir()
	_, err := statedir.Open(used)
	require.NoError(t, err)
	for _, path := range []string{used, empty} {
		require.NoError(t, os.Chown(path, 12345, 12345))
		before, _ := os.ReadDir(path)
		_, err := statedir.Open(path)
		require.ErrorContains(t, err, "belongs to another user (uid 12345)")
		after, _ := os.ReadDir(path)
		assert.Len(t, after, len(before))
	}
}

func TestADirectoryThatIsNotOursIsLeftAlone(t *testing.T) {
	for file, words := range map[string]string{"notes.txt": "holds other files", "state.json": "has format 99"} {
		path := t.TempDir()
		require.NoError(t, os.Chmod(path, 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(path, file), []byte(`{"format": 99}`), 0o600))
		_, err := statedir.Open(path)
		require.ErrorContains(t, err, words)
		entries, _ := os.ReadDir(path)
		info, _ := os.Stat(path)
		assert.Len(t, entries, 1)
		assert.Equal(t, os.FileMode(0o755), info.Mode().Perm())
	}
}
