package engine

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/worker/statedir"
)

func TestTheLogStaysSmallWhileTheEngineRuns(t *testing.T) {
	dir := statedir.Dir(t.TempDir())
	log := openLog(dir, func(error) {})
	for range 200 {
		log.Error(strings.Repeat("x", 100<<10))
	}
	// Old files are deleted in the background.
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		files, err := os.ReadDir(string(dir))
		require.NoError(t, err)
		require.Len(t, files, 2)
		for _, file := range files {
			info, err := file.Info()
			require.NoError(t, err)
			assert.LessOrEqual(t, info.Size(), int64(4<<20))
			assert.Zero(t, info.Mode().Perm()&0o077)
		}
	}, 10*time.Second, 10*time.Millisecond)
}
