package testsuite_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/testsuite/matrix"
)

var midCommissioning = []matrix.Interruption{{
	During: "MAASAwaitCommissioned",
	Hold:   func(w *harness.World) { w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true}) },
}}

func TestMatrixEnroll(t *testing.T) { matrix.Run(t, newMachine("new", false)) }

func TestMatrixEnrollInAFleet(t *testing.T) { matrix.Run(t, newMachine("as-approved", true)) }

func newMachine(name string, inFleet bool) matrix.Scenario {
	return matrix.Scenario{Name: name, InFleet: inFleet, Composite: inFleet, Interruptions: midCommissioning, Prepare: func(w *harness.World) matrix.Case {
		in := enrollment(w, 1)
		in.Zone, in.Tags = "rack1", []string{"compute"}
		return matrix.Case{
			Input: in,
			Done: func(api.Report) {
				machine := assertEnrolled(w, 1)
				assert.Equal(w.T, "rack1", machine.Zone)
				assert.Equal(w.T, in.Tags, machine.Tags)
			},
			AsBefore: func(api.Report) { assertNoTrace(w, 1) },
			Remains: map[string]func() bool{
				"marker": func() bool {
					machine, _ := w.MAAS.Machine("node01")
					return machine.Description != ""
				},
			},
		}
	}}
}

func TestMatrixEnrollAdopting(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "adopt", Prepare: func(w *harness.World) matrix.Case {
		before := w.MAAS.Seed(maas.Seed{Server: 1, Hostname: "half-added", Power: map[string]string{"power_address": wrongBMC, "power_pass": "terraform-typo"}})
		w.Secrets = append(w.Secrets, "terraform-typo")
		in := enrollment(w, 1)
		in.Adopt, in.Zone, in.Commissioning.SkipBMCConfig = true, "rack1", true
		settings := func(m maas.Machine) []string {
			return []string{m.SystemID, m.Hostname, m.Zone, m.PowerType, m.Description}
		}
		return matrix.Case{
			Input: in,
			Done:  func(api.Report) { assert.Equal(w.T, before.SystemID, assertEnrolled(w, 1).SystemID) },
			AsBefore: func(api.Report) {
				now := row(w, rack.MAC(1, 0))
				assert.Equal(w.T, settings(before), settings(now))
				assert.Equal(w.T, before.Power, now.Power)
				assert.False(w.T, w.Rack.Server(1).On)
			},
			Remains: map[string]func() bool{
				"was named half-added": func() bool { return row(w, before.SystemID).Hostname != "half-added" },
			},
			Always: func(api.Report) { assert.Empty(w.T, w.MAAS.Deleted(), "an adopted row is never deleted") },
		}
	}})
}
