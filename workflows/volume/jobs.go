package volume

import (
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// StopJobs stops the jobs that the input names.
func (d *Deletion) StopJobs() (steps []run.Step) {
	for _, job := range d.plan.Jobs {
		if job.Live {
			steps = append(steps, d.stop(job))
		}
	}
	return steps
}

// PurgeJobs has Nomad forget the jobs, if the input asks for that. The purges belong to the last volume.
func (d *Deletion) PurgeJobs(r *run.Run) (steps []run.Step) {
	for _, job := range d.plan.Jobs {
		if d.in.PurgeJobs {
			steps = append(steps, d.inUnit(r, len(d.plan.Targets)-1, d.purge(job)))
		}
	}
	return steps
}

func (d *Deletion) stop(job nomad.PlannedJob) run.Step {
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
			d.out.Restarted = append(d.out.Restarted, restarted...)
			if len(d.deleted) > 0 && len(restarted) < len(stopped.Jobs) {
				r.LeaveStanding()
			}
			return err
		},
		Leftover: jobWords(job) + " may be stopped; `nomad job history` shows the version to revert to",
	}
}

// stopFamily looks again after each round, since a parent may launch a child just before it stops.
func (d *Deletion) stopFamily(r *run.Run, family nomad.Family, owed *nomad.Jobs) error {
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

func (d *Deletion) purge(job nomad.PlannedJob) run.Step {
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
