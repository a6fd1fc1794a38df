package workflows

import (
	"fmt"
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// DeleteVolumes stops jobs, waits for their CSI volumes to detach, and deletes those.
var DeleteVolumes = run.Define(run.Spec[*api.DeleteVolumesInput, api.DeleteVolumesOutput]{
	Systems: []string{nomad.System},
	// Nomad can take ten minutes to free the claim of a node that is down.
	Timeout: 30 * time.Minute,
	New: func(in *api.DeleteVolumesInput, out *api.DeleteVolumesOutput) run.Operation {
		return &volumeDeletion{in: *in, out: out}
	},
})

type volumeDeletion struct {
	in  api.DeleteVolumesInput
	out *api.DeleteVolumesOutput

	locked  nomad.Selection
	volumes nomad.Volumes
	// deleted are the IDs of those that are past their delete.
	deleted []string
}

func (d *volumeDeletion) Locks(r *run.Run) (locks []run.Lock, err error) {
	if d.locked, err = run.Do(r, nomad.FindVolumes, d.in); err != nil {
		return nil, err
	}
	// From here on the namespace is the run's, whatever a worker's default is.
	d.in.Namespace = d.locked.Namespace
	for _, id := range d.locked.Volumes {
		locks = append(locks, nomadLock("volume", d.in.Namespace+"/"+id))
	}
	for _, id := range d.in.Jobs() {
		locks = append(locks, nomadLock("job", d.in.Namespace+"/"+id))
	}
	return locks, nil
}

func (d *volumeDeletion) Plan(r *run.Run) (steps []run.Step, err error) {
	plan, err := run.Do(r, nomad.PlanDeletion, d.in)
	if err == nil {
		err = d.adopt(r, plan)
	}
	if err != nil {
		return nil, err
	}
	for _, job := range plan.Jobs {
		if job.Live {
			steps = append(steps, d.stop(job))
		}
	}
	if len(plan.Targets) > 0 {
		steps = append(steps, d.awaitDetach(plan))
	}
	// Each volume is a unit, so that a cancel finishes the one in hand and spares the others. The purges go with the last.
	inUnit := func(i int, step run.Step) run.Step {
		if r.Since(run.SecondEdition) && i >= 0 {
			step.Unit = plan.Targets[i].ID
		}
		return step
	}
	for i := range plan.Targets {
		if d.in.Snapshot {
			steps = append(steps, inUnit(i, d.snapshot(i)))
		}
	}
	for i := range plan.Targets {
		steps = append(steps, inUnit(i, d.delete(i)))
	}
	for _, job := range plan.Jobs {
		if d.in.PurgeJobs {
			steps = append(steps, inUnit(len(plan.Targets)-1, d.purge(job)))
		}
	}
	return steps, nil
}

// adopt starts the output afresh. Its first volumes are the targets, in order.
func (d *volumeDeletion) adopt(r *run.Run, plan nomad.Deletion) error {
	*d.out, d.volumes = api.DeleteVolumesOutput{Namespace: plan.Namespace}, nomad.Volumes{Namespace: plan.Namespace}
	for _, t := range plan.Targets {
		if !slices.Contains(d.locked.Volumes, t.ID) {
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

func (d *volumeDeletion) stop(job nomad.PlannedJob) run.Step {
	family := nomad.Family{Namespace: d.in.Namespace, Root: job.JobRef}
	stopped := nomad.Jobs{Namespace: d.in.Namespace, Volumes: d.volumes.Volumes}
	return run.Step{
		Name:    "stop-job",
		Summary: "Stop " + jobWords(job),
		Details: []string{fmt.Sprintf("version %d, in namespace %s", job.Version, d.in.Namespace)},
		Do:      func(r *run.Run) error { return d.stopFamily(r, family, &stopped) },
		Undo: func(r *run.Run) error {
			stopped.Deleted = d.deleted
			restarted, err := run.Do(r, nomad.RestartJobs, stopped)
			if d.out.Restarted = append(d.out.Restarted, restarted...); len(d.deleted) > 0 && len(restarted) < len(stopped.Jobs) {
				r.LeaveStanding()
			}
			return err
		},
		Leftover: jobWords(job) + " may be stopped; `nomad job history` shows the version to revert to",
	}
}

// stopFamily looks again after each round, since a parent may launch a child just before it stops.
func (d *volumeDeletion) stopFamily(r *run.Run, family nomad.Family, owed *nomad.Jobs) error {
	for {
		live, err := run.Do(r, nomad.FindLiveJobs, family)
		if err != nil || len(live) == 0 {
			return err
		}
		for _, job := range live {
			if slices.Contains(d.out.Stopped, job.ID) {
				return api.Errorf(api.VolumeInUse, "job %s was started again during the run", job.ID).WithHint("find out who else manages it, then run again")
			}
		}
		before := len(owed.Jobs)
		owed.Jobs, owed.Unsure = append(owed.Jobs, live...), live
		ids, err := run.Do(r, nomad.StopJobs, nomad.Jobs{Namespace: family.Namespace, Jobs: live})
		if err != nil {
			return err
		}
		owed.Unsure = nil
		owed.Jobs = append(owed.Jobs[:before], slices.DeleteFunc(live, func(job nomad.JobRef) bool { return !slices.Contains(ids, job.ID) })...)
		d.out.Stopped = append(d.out.Stopped, ids...)
	}
}

func jobWords(job nomad.PlannedJob) string {
	if job.Launches {
		return "job " + job.ID + " and its children"
	}
	return "job " + job.ID
}

func (d *volumeDeletion) awaitDetach(plan nomad.Deletion) run.Step {
	what := text.Few(plan.Volumes, 3) + " to detach"
	var holders []string
	for _, t := range plan.Targets {
		if len(t.Running) > 0 {
			holders = append(holders, t.ID+" is held by "+text.Few(t.Running, 5))
		}
	}
	return run.Step{
		Name: "await-detach", Summary: "Wait for " + what, Details: holders,
		Do: func(r *run.Run) error {
			_, err := run.Wait(r, nomad.AwaitDetach, what, d.volumes)
			return err
		},
	}
}

func (d *volumeDeletion) volume(i int) nomad.Volume {
	return nomad.Volume{Namespace: d.in.Namespace, VolumeRef: d.volumes.Volumes[i], Secrets: d.in.CSISecrets}
}

func (d *volumeDeletion) snapshot(i int) run.Step {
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

func (d *volumeDeletion) delete(i int) run.Step {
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

func (d *volumeDeletion) purge(job nomad.PlannedJob) run.Step {
	return run.Step{
		Name: "purge-job", Summary: "Purge " + jobWords(job), Irreversible: true,
		Do: func(r *run.Run) error {
			_, err := run.Do(r, nomad.PurgeJob, nomad.Family{Namespace: d.in.Namespace, Root: job.JobRef})
			if err == nil {
				d.out.Purged = append(d.out.Purged, job.ID)
			}
			return err
		},
	}
}
