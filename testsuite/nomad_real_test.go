//go:build real

package testsuite_test

import (
	"testing"

	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

func TestRealNomad(t *testing.T) { nomadScenarios.On(t, nt.Real(t)) }
