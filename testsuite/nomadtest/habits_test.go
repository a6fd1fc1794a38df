package nomadtest_test

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/nomad"
	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

// habits are the ways of Nomad that slipway guards against, with no slipway involved.
var habits = nt.Scenarios{
	Shared: map[string]func(*nt.World){
		"a delete right after the stop is aborted": func(w *nt.World) {
			runWeb(w, nomad.Behaviour{HoldUnmount: true})
			w.Stop("web")
			require.ErrorContains(w, deleteData(w), "500 (controller delete volume: CSI.ControllerDeleteVolume: rpc error: code = Aborted")

			w.AwaitEnded("web")
			assert.Equal(w, 1, w.Claims("data"), "the claim outlives the allocation")
			w.Behave("data", nomad.Behaviour{})
			awaitUnclaimed(w)
			require.NoError(w, deleteData(w))
			require.ErrorContains(w, deleteData(w), "500 (volume not found: data)")
		},
		"a plugin that does not object loses a running job's data": func(w *nt.World) {
			runWeb(w, nomad.Behaviour{NeverRefuse: true})
			require.ErrorContains(w, deleteData(w), "volume in use: data")
			assert.True(w, w.Disk("data").Deleted)
			assert.NotNil(w, w.Volume("data"))
		},
		"a purged job's claim has no allocation": func(w *nt.World) {
			runWeb(w, nomad.Behaviour{HoldUnmount: true})
			w.Purge("web")
			v := w.Volume("data")
			assert.Len(w, v.WriteAllocs, 1)
			assert.Empty(w, v.Allocations)
		},
		"a failed unmount frees the claim": func(w *nt.World) {
			runWeb(w, nomad.Behaviour{FailUnmount: true})
			w.Stop("web")
			awaitUnclaimed(w)
			assert.Len(w, w.Disk("data").Mounts, 1)
		},
		"every stop adds a version, and a guarded revert works once": func(w *nt.World) {
			w.Run("web")
			w.Stop("web")
			w.Stop("web")
			_, _, err := w.API.Jobs().Revert("web", 0, new(uint64(2)), nil, "", "")
			require.NoError(w, err)
			_, _, err = w.API.Jobs().Revert("web", 0, new(uint64(2)), nil, "", "")
			require.ErrorContains(w, err, "Current job has version 3; enforcing version 2")
			w.AwaitRunning("web")
		},
		"a dispatched job cannot be reverted": func(w *nt.World) {
			w.Register(nt.NewJob("work", nt.Parameterized))
			child, _, err := w.API.Jobs().Dispatch("work", nil, nil, "", nil)
			require.NoError(w, err)
			w.Stop(child.DispatchedJobID)
			_, _, err = w.API.Jobs().Revert(child.DispatchedJobID, 0, nil, nil, "", "")
			require.ErrorContains(w, err, "job can't be submitted with a payload")
		},
		"a token may stop a job and not restart it": func(w *nt.World) {
			runWeb(w, nomad.Behaviour{})
			jobs := w.As(w.Token(`namespace "team-*" { capabilities = ["submit-job"] }`)).Jobs()
			_, _, err := jobs.Deregister("web", false, nil)
			require.NoError(w, err)
			_, _, err = jobs.Revert("web", 0, nil, nil, "", "")
			require.ErrorContains(w, err, "403 (Permission denied)")
		},
		"a node's allocations silently leave out other namespaces": func(w *nt.World) {
			w.Run("web", nt.Only(nt.Node1))
			nodes := w.As(w.Token(`namespace "default" { policy = "read" }`, `node { policy = "read" }`)).Nodes()
			allocs, _, err := nodes.Allocations(w.Node(nt.Node1).ID, nil)
			require.NoError(w, err)
			require.Len(w, allocs, 1)
			assert.Equal(w, nomad.Plugin, allocs[0].JobID)
		},
		"a blocking read ends when a claim changes": func(w *nt.World) {
			runWeb(w, nomad.Behaviour{Unmount: 300 * time.Millisecond})
			v, meta, err := w.API.CSIVolumes().Info("data", nil)
			require.NoError(w, err)
			w.Stop("web")
			for len(v.WriteAllocs) > 0 {
				seen := meta.LastIndex
				v, meta, err = w.API.CSIVolumes().Info("data", &api.QueryOptions{WaitIndex: seen, WaitTime: time.Minute})
				require.NoError(w, err)
				require.Greater(w, meta.LastIndex, seen)
			}
		},
	},
	Alone: map[string]func(*nt.World){
		"a plain drain kills the plugin in mid-unmount": func(w *nt.World) {
			runWeb(w, nomad.Behaviour{HoldUnmount: true}, nt.Only(nt.Node2))
			w.Drain(nt.Node2, api.DrainOptions{DrainSpec: &api.DrainSpec{Deadline: time.Minute}})
			awaitUnclaimed(w)
			assert.Equal(w, api.DrainStatusComplete, w.Node(nt.Node2).LastDrain.Status)
			assert.Len(w, w.Disk("data").Mounts, 1)
			assert.Empty(w, w.Running("web"), "it was stopped with nowhere to go")
		},
	},
}

func TestSimulatorHasNomadsHabits(t *testing.T) {
	t.Parallel()
	habits.OnSimulator(t)
}

func runWeb(w *nt.World, b nomad.Behaviour, options ...nt.JobOption) {
	w.CreateVolumes("data")
	w.Behave("data", b)
	w.Run("web", append(options, nt.Mounts("data"))...)
}

func deleteData(w *nt.World) error {
	return w.API.CSIVolumes().DeleteOpts(&api.CSIVolumeDeleteRequest{ExternalVolumeID: "data"}, nil)
}

func awaitUnclaimed(w *nt.World) {
	nt.Eventually(w, "the claim to go", func() bool { return w.Claims("data") == 0 })
}
