package testsuite_test

import (
	"testing"

	nomadapi "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/testsuite/matrix"
	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

// sandboxNomad is the sandbox's own Nomad, whose job web mounts my-volume on n-1.
func sandboxNomad(w *harness.World) *nt.World {
	w.Secrets = append(w.Secrets, w.Nomad.Token())
	return nt.InSandbox(w.T, w.Sandbox)
}

func TestMatrixDeleteVolumes(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "job", Systems: []string{nomad.System}, Prepare: func(w *harness.World) matrix.Case {
		n := sandboxNomad(w)
		n.CreateVolumes("spare", "bystander")
		n.Behave("my-volume", nomad.Behaviour{NeverRefuse: true, Unmount: 3 * harness.Phase})
		return matrix.Case{
			Input: &api.DeleteVolumesInput{Job: "web", Volumes: []string{"spare"}, PurgeJobs: true},
			Done: func(report api.Report) {
				assertVolumesDeleted(n, "my-volume", "spare")
				assert.Nil(n, n.Job("web"))
				for _, v := range harness.Output[api.DeleteVolumesOutput](n, report).Volumes {
					assert.Equal(n, api.VolumeDeleted, v.State)
				}
			},
			AsBefore: func(api.Report) {
				assertVolumesKept(n, "my-volume", "spare")
				n.AwaitRunning("web")
			},
			Partial: func(api.Report) {
				assertVolumesDeleted(n, "my-volume")
				assertVolumesKept(n, "spare")
				assert.True(n, *n.Job("web").Stop)
			},
			Remains: map[string]func() bool{"job web": func() bool { return n.Job("web") != nil && *n.Job("web").Stop }},
			Always:  func(api.Report) { assertVolumesKept(n, "bystander") },
		}
	}})
}

func TestMatrixDeleteVolumesWithSnapshot(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "snapshot", Systems: []string{nomad.System}, Prepare: func(w *harness.World) matrix.Case {
		n := sandboxNomad(w)
		n.CreateVolumes("data")
		return matrix.Case{
			Input: &api.DeleteVolumesInput{Volumes: []string{"data"}, Snapshot: true},
			Done: func(api.Report) {
				assertVolumesDeleted(n, "data")
				assert.Len(n, n.Disk("data").Snapshots, 1)
			},
			AsBefore: func(report api.Report) {
				assertVolumesKept(n, "data")
				if len(n.Disk("data").Snapshots) > 0 {
					assert.Contains(n, nomadWarnings(report), "may have a snapshot of volume data")
				}
			},
		}
	}})
}

func TestMatrixDrainNode(t *testing.T) {
	midDrain := []matrix.Interruption{{
		During: "NomadAwaitDrain",
		Hold:   func(w *harness.World) { sandboxNomad(w).Run("slow", nt.Batch, nt.Only(nt.Node1)) },
	}}
	matrix.Run(t, matrix.Scenario{Name: "live", Systems: []string{nomad.System}, Interruptions: midDrain, Prepare: func(w *harness.World) matrix.Case {
		n := sandboxNomad(w)
		return matrix.Case{
			Input: nomadDrain(nt.Node1),
			Done: func(api.Report) {
				assert.False(n, n.Eligible(nt.Node1))
				assert.Equal(n, 1, n.PluginNodes())
				assert.NotContains(n, n.Disk("my-volume").Attached, nt.Node1)
				assert.Equal(n, nt.Node2, n.AwaitRunning("web"))
			},
			AsBefore: func(api.Report) {
				assert.True(n, n.Eligible(nt.Node1))
				n.AwaitPlugin()
				n.AwaitRunning("web")
			},
			Remains: map[string]func() bool{"drained or draining": func() bool { return !n.Eligible(nt.Node1) }},
			Always: func(api.Report) {
				assert.Len(n, n.Disk("my-volume").Mounts, 1, "a mount was stranded")
				assert.True(n, n.Eligible(nt.Node2))
			},
		}
	}})
}

func TestMatrixDrainNodeAndPurge(t *testing.T) {
	matrix.Run(t, matrix.Scenario{Name: "purge", Systems: []string{nomad.System}, Prepare: func(w *harness.World) matrix.Case {
		n := sandboxNomad(w)
		// Drained already, which leaves only the purge to put through the matrix.
		n.SetEligible(nt.Node2, false)
		server, _ := w.Rack.ByName(nt.Node2)
		w.Rack.PowerOff(server.Index)
		nt.Eventually(n, "the node to be down", func() bool { return n.Node(nt.Node2).Status == nomadapi.NodeStatusDown })
		return matrix.Case{
			Input:    &api.DrainNodeInput{Node: nt.Node2, Purge: true},
			Done:     func(api.Report) { assert.Nil(n, n.Node(nt.Node2)) },
			AsBefore: func(api.Report) { assert.NotNil(n, n.Node(nt.Node2)) },
			Always:   func(api.Report) { assert.True(n, n.Eligible(nt.Node1)) },
		}
	}})
}
