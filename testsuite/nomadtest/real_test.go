//go:build real

package nomadtest_test

import (
	"testing"

	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

func TestRealNomadHasTheseHabits(t *testing.T) {
	t.Parallel()
	habits.On(t, nt.Real(t))
}
