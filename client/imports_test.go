package client_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The linter sees only direct imports.
func TestTheClientLinksNoServerWorkerOrBackend(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(listed), "go.temporal.io/sdk/client")
	for path := range strings.FieldsSeq(string(listed)) {
		if own, ok := strings.CutPrefix(path, "github.com/slipway-dev/slipway/"); ok {
			assert.Regexp(t, `^(api|client|internal/.*|activities/(runs|task))$`, own)
		}
		assert.NotRegexp(t, `temporal.io/server|ui-server|sqlite|cobra|charm|maas|hashicorp/nomad|siderolabs|k8s.io|threefold`, path)
	}
}
