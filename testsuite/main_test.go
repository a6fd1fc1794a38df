// Package testsuite_test holds the tests that cross packages. They share one
// package because each that imports the Temporal server pays for linking it.
package testsuite_test

import (
	"testing"

	"github.com/slipway-dev/slipway/testsuite/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
