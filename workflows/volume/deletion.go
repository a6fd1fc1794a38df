// Package volume builds the steps that free and delete Nomad CSI volumes.
package volume

import (
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Deletion is the plan to delete some volumes of one namespace.
type Deletion struct {
	in      api.DeleteVolumesInput
	out     *api.DeleteVolumesOutput
	plan    nomad.Deletion
	volumes nomad.Volumes
	// deleted are the IDs of those that are past their delete.
	deleted []string
}

// PlanDeletion finds who holds the volumes. It refuses one whose ID is not among locked.
func PlanDeletion(r *run.Run, in api.DeleteVolumesInput, locked []string, out *api.DeleteVolumesOutput) (*Deletion, error) {
	plan, err := run.Do(r, nomad.PlanDeletion, in)
	if err != nil {
		return nil, err
	}
	d := &Deletion{in: in, out: out, plan: plan}
	return d, d.adopt(r, locked)
}

// Snapshots saves each volume, if the input asks for that.
func (d *Deletion) Snapshots(r *run.Run) (steps []run.Step) {
	for i := range d.plan.Targets {
		if d.in.Snapshot {
			steps = append(steps, d.inUnit(r, i, d.snapshot(i)))
		}
	}
	return steps
}

// Deletes deletes each volume, unless the input asks only for the detach.
func (d *Deletion) Deletes(r *run.Run) (steps []run.Step) {
	for i := range d.plan.Targets {
		if !d.in.DetachOnly {
			steps = append(steps, d.inUnit(r, i, d.delete(i)))
		}
	}
	return steps
}

// inUnit makes each volume a unit, so that a cancel finishes the one that is being deleted and spares the others.
func (d *Deletion) inUnit(r *run.Run, i int, step run.Step) run.Step {
	if r.Since(run.SecondEdition) && i >= 0 {
		step.Unit = d.plan.Targets[i].ID
	}
	return step
}

// adopt starts the output afresh. Its first volumes are the targets, in order.
func (d *Deletion) adopt(r *run.Run, locked []string) error {
	plan := d.plan
	*d.out, d.volumes = api.DeleteVolumesOutput{Namespace: plan.Namespace}, nomad.Volumes{Namespace: plan.Namespace}
	for _, t := range plan.Targets {
		if !slices.Contains(locked, t.ID) {
			return api.Errorf(api.ChangedMeanwhile, "volume %s appeared after the run began", t.ID).WithHint("run again")
		}
		d.volumes.Volumes = append(d.volumes.Volumes, t.VolumeRef)
		d.out.Volumes = append(d.out.Volumes, api.VolumeResult{ID: t.ID, ExternalID: t.ExternalID, State: api.VolumePresent, Holders: t.Holders})
	}
	for _, id := range plan.Missing {
		d.out.Volumes = append(d.out.Volumes, api.VolumeResult{ID: id, State: api.VolumeMissing})
	}
	for _, warning := range plan.Warnings {
		r.Warn("%s", warning)
	}
	return nil
}

// AwaitDetach waits until nothing holds the volumes.
func (d *Deletion) AwaitDetach() []run.Step {
	plan := d.plan
	if len(plan.Targets) == 0 {
		return nil
	}
	what := text.Few(plan.Volumes, 3) + " to detach"
	var holders []string
	for _, t := range plan.Targets {
		if len(t.Running) > 0 {
			holders = append(holders, t.ID+" is held by "+text.Few(t.Running, 5))
		}
	}
	return []run.Step{{Name: "await-detach", Summary: "Wait for " + what, Details: holders, Do: run.Await(nomad.AwaitDetach, what, d.volumes)}}
}

func (d *Deletion) volume(i int) nomad.Volume {
	return nomad.Volume{Namespace: d.in.Namespace, VolumeRef: d.volumes.Volumes[i], Secrets: d.in.CSISecrets}
}

func (d *Deletion) snapshot(i int) run.Step {
	snapshot, result := nomad.Snapshot{Volume: d.volume(i)}, &d.out.Volumes[i]
	return run.Step{
		Name: "snapshot-volume", Summary: "Snapshot volume " + result.ID,
		Do: func(r *run.Run) error {
			snapshot.Name = nomad.SnapshotName(r.Owner().Run, snapshot.Volume.VolumeRef)
			taken, err := run.Do(r, nomad.TakeSnapshot, snapshot)
			if err != nil {
				return err
			}
			snapshot, result.Snapshot = taken, taken.SnapshotID
			if taken.Ready {
				return nil
			}
			if _, err = run.Wait(r, nomad.AwaitSnapshot, "the snapshot of "+result.ID, snapshot); err != nil {
				// The wait asks for the snapshot again and again, which would bring back one that is dropped too soon.
				r.Unsettled()
			}
			return err
		},
		Undo: func(r *run.Run) error {
			if snapshot.SnapshotID == "" {
				r.Warn("the storage may have a snapshot of volume %s named %s; its ID never came back", result.ID, snapshot.Name)
				return nil
			}
			dropped, err := run.Do(r, nomad.DropSnapshot, snapshot)
			if dropped {
				result.Snapshot = ""
			}
			return err
		},
		Leftover: "a snapshot of volume " + result.ID,
	}
}

func (d *Deletion) delete(i int) run.Step {
	volume, result := d.volume(i), &d.out.Volumes[i]
	step := run.Step{
		Name: "delete-volume", Summary: "Delete volume " + volume.ID, Irreversible: true,
		Details: []string{fmt.Sprintf("%s of plugin %s, registered in namespace %s at index %d", volume.ExternalID, volume.Plugin, volume.Namespace, volume.CreateIndex)},
		Do: func(r *run.Run) error {
			state, err := run.Do(r, nomad.DeleteVolume, volume)
			if err == nil {
				result.State, d.deleted = state, append(d.deleted, volume.ID)
				return nil
			}
			result.State = api.VolumeFailed
			if len(d.out.Stopped) > 0 {
				r.SetLeftover("stopped, and not started again: job " + text.Few(d.out.Stopped, 5))
			}
			if slices.Contains(notDeleted, api.AsError(err).Type) {
				return run.Untouched(err)
			}
			return err
		},
	}
	if i == 0 {
		// Each delete checks its own volume. This is the last chance to turn back for any of them.
		step.Guard = run.Call(nomad.CheckUnclaimed, d.volumes)
	}
	return step
}

// notDeleted are the failures that come before a delete is sent, or that turn it down flat.
var notDeleted = []api.ErrorType{
	api.VolumeInUse, api.ChangedMeanwhile, api.PluginUnhealthy, api.PermissionDenied, api.RequestRejected, api.SecretUnavailable,
}
