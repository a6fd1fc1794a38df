package workflows

import (
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node/nomadnode"
	"github.com/slipway-dev/slipway/workflows/run"
	"github.com/slipway-dev/slipway/workflows/volume"
)

// DeleteVolumes stops jobs, waits for their CSI volumes to detach, and deletes those.
var DeleteVolumes = run.Define(run.Spec[*api.DeleteVolumesInput, api.DeleteVolumesOutput]{
	Systems: []string{nomad.System},
	// Nomad can take ten minutes to free the claim of a node that is down.
	Timeout: 30 * time.Minute,
	New: func(in *api.DeleteVolumesInput, out *api.DeleteVolumesOutput) run.Operation {
		return &deleteVolumes{in: *in, out: out}
	},
})

type deleteVolumes struct {
	in     api.DeleteVolumesInput
	out    *api.DeleteVolumesOutput
	locked nomad.Selection
}

func (d *deleteVolumes) Locks(r *run.Run) (locks []run.Lock, err error) {
	if d.locked, err = run.Do(r, nomad.FindVolumes, d.in); err != nil {
		return nil, err
	}
	// From here on the namespace is the run's, whatever a worker's default is.
	d.in.Namespace = d.locked.Namespace
	for _, id := range d.locked.Volumes {
		locks = append(locks, nomadnode.Lock("volume", d.in.Namespace+"/"+id))
	}
	for _, id := range d.in.Jobs() {
		locks = append(locks, nomadnode.Lock("job", d.in.Namespace+"/"+id))
	}
	return locks, nil
}

func (d *deleteVolumes) Plan(r *run.Run) ([]run.Step, error) {
	deletion, err := volume.PlanDeletion(r, d.in, d.locked.Volumes, d.out)
	if err != nil {
		return nil, err
	}
	return slices.Concat(
		deletion.StopJobs(),
		deletion.AwaitDetach(),
		deletion.Snapshots(r),
		deletion.Deletes(r),
		deletion.PurgeJobs(r),
	), nil
}
