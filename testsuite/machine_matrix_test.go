package testsuite_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/testsuite/matrix"
)

// Small, since every write is a row of the matrix, but with each kind of create that a repeat would double.
const matrixLayout = `
	bonds: [{name: bond0, parents: [pxe, "52:54:00:01:00:01"], links: [{subnet: 198.19.0.0/16, mode: auto}]}],
	disks: [{match: {serial: S1-1}, partitions: [{size: 1GB, volume_group: data}]}],
	volume_groups: [{name: data, volumes: [{name: v, fs_type: xfs}]}]`

func TestMatrixConfigure(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "layout", Prepare: func(w *harness.World) matrix.Case {
		before := seedNode(w, maas.Ready)
		return matrix.Case{
			Input: configuration(w.T, matrixLayout),
			Done: func(api.Report) {
				machine := row(w, "node01")
				assert.Len(w.T, machine.Interfaces, 3)
				assert.Len(w.T, machine.Interface("bond0").Links, 1)
				assert.Len(w.T, machine.Disk("S1-1").Partitions, 1)
				assert.Equal(w.T, "xfs", machine.Disk("data-v").Filesystem.Type)
			},
			AsBefore: func(api.Report) { assert.Equal(w.T, before.Config, row(w, "node01").Config) },
			Remains: map[string]func() bool{
				"the network": func() bool { return !reflect.DeepEqual(before.Config.Interfaces, row(w, "node01").Config.Interfaces) },
				"the storage": func() bool { return !reflect.DeepEqual(before.Config.Disks, row(w, "node01").Config.Disks) },
			},
		}
	}})
}

func TestMatrixRecommission(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "recommission", Prepare: func(w *harness.World) matrix.Case {
		seedNode(w, maas.Ready)
		assert.NoError(w.T, w.MAAS.ByHand("node01", "POST", "nodes/{id}/blockdevices/sdb/", "add_tag", map[string][]string{"tag": {"data"}}))
		before := row(w, "node01")
		return matrix.Case{
			Input: &api.ConfigureInput{Machine: "node01", Recommission: true},
			Done: func(api.Report) {
				assert.Equal(w.T, before.Config, row(w, "node01").Config)
				assert.Equal(w.T, 1, row(w, "node01").Commissionings)
			},
			AsBefore: func(api.Report) { assert.Equal(w.T, before, row(w, "node01")) },
		}
	}})
}

func TestMatrixDeploy(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "deploy", Composite: true, Prepare: func(w *harness.World) matrix.Case {
		before := seedNode(w, maas.Ready)
		return matrix.Case{
			Input:    deployment(w),
			Done:     func(api.Report) { assertDeployed(w, 1) },
			AsBefore: func(api.Report) { assert.Equal(w.T, before, row(w, "node01")) },
		}
	}})
}

func TestMatrixDecommission(t *testing.T) {
	for name, status := range map[string]maas.Status{"deployed": maas.Deployed, "ready": maas.Ready, "as-approved": maas.Deployed} {
		t.Run(name, func(t *testing.T) {
			matrix.Run(t, matrix.Scenario{Name: name, InFleet: name == "as-approved", Composite: name != "deployed", Prepare: func(w *harness.World) matrix.Case {
				before := seedNode(w, status)
				w.Rack.Fill(1)
				return matrix.Case{
					Input: retirement(""),
					Done:  func(api.Report) { assertRetired(w, rack.QuickErase) },
					AsBefore: func(api.Report) {
						assert.Equal(w.T, before, row(w, "node01"))
						assert.True(w.T, w.Rack.Server(1).Disks[0].HasData)
					},
					Remains: map[string]func() bool{"Delete node01": func() bool { return hasRow(w, 1) }},
				}
			}})
		})
	}
}
