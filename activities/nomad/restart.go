package nomad

import (
	"context"
	"slices"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// restartJobs restarts all that it can, parents first, before it reports one that it cannot.
func (c *Client) restartJobs(ctx context.Context, in Jobs) (restarted []string, failure error) {
	for _, ref := range in.Jobs {
		if slices.Contains(in.Unsure, ref) && !task.MayHaveSent(ctx, stopWrite(ref.ID)) {
			continue // if it is stopped, someone else stopped it
		}
		ok, err := c.restartJob(ctx, in, ref)
		if err != nil && !task.IsFinal(err) {
			return nil, err
		}
		if failure == nil {
			failure = err
		}
		if ok {
			restarted = append(restarted, ref.ID)
		}
	}
	return restarted, failure
}

func (c *Client) restartJob(ctx context.Context, in Jobs, ref JobRef) (bool, error) {
	versions, err := read(ctx, c, "the versions of job "+ref.ID, in.Namespace, func(q *nomadapi.QueryOptions) ([]*nomadapi.Job, *nomadapi.QueryMeta, error) {
		versions, _, meta, err := c.api.Jobs().Versions(ref.ID, false, q)
		return versions, meta, err
	})
	if err != nil {
		return false, err
	}
	if len(versions) == 0 {
		return false, api.Errorf(api.ChangedMeanwhile, "job %s cannot be started again: someone has purged it, or Nomad has collected it", ref.ID).
			WithHint("run it from its job file, then retry; or abandon the run")
	}
	before, why := toRestore(ref, versions)
	if before == nil {
		// An earlier attempt's revert looks just like someone else's start.
		ours := why == startedAgain && task.MayHaveSent(ctx, "revert "+ref.ID)
		if why != "" && !ours {
			task.Warn(ctx, "job %s was left as it is: someone else %s", ref.ID, why)
		}
		return ours, nil
	}
	if i := slices.IndexFunc(in.Deleted, specOf(before).names); i >= 0 {
		task.Warn(ctx, "job %s stays stopped, because this run has deleted its volume %s", ref.ID, in.Deleted[i])
		return false, nil
	}
	if err := c.checkStillThere(ctx, in, ref.ID, specOf(before)); err != nil {
		return false, err
	}
	if before.Dispatched {
		return c.dispatchAgain(ctx, in.Namespace, ref.ID)
	}
	err = c.write(ctx, in.Namespace, func(w *nomadapi.WriteOptions) error {
		_, _, err := c.api.Jobs().Revert(ref.ID, ref.Version, versions[0].Version, w, "", "")
		return err
	})
	if err := task.Sent(ctx, "revert "+ref.ID, classify("restart job "+ref.ID, err)); err != nil {
		return false, err
	}
	if isBatch(*before.Type) && !before.IsPeriodic() && !before.IsParameterized() {
		task.Warn(ctx, "batch job %s was cut short, and starts again from its beginning", ref.ID)
	}
	now, err := c.readJob(ctx, in.Namespace, ref.ID)
	if err == nil && (now == nil || *now.Stop) {
		err = task.Again(api.Errorf(api.RequestRejected, "job %s is still stopped after it was reverted", ref.ID))
	}
	return err == nil, err
}

const startedAgain = "started it again"

// toRestore picks the version to revert to from a job's versions, newest
// first. With none, why says what someone else did, or is "" if the job was never stopped.
func toRestore(ref JobRef, versions []*nomadapi.Job) (before *nomadapi.Job, why string) {
	switch {
	case *versions[0].CreateIndex != ref.CreateIndex:
		return nil, "replaced it"
	case *versions[0].Version == ref.Version:
		return nil, ""
	case !*versions[0].Stop:
		return nil, startedAgain
	}
	for _, v := range versions {
		if *v.Version == ref.Version {
			return v, ""
		}
		if !*v.Stop {
			break
		}
	}
	return nil, "has changed and stopped it since"
}

// checkStillThere matters because Nomad accepts a job whose volume is gone, and then runs nothing.
func (c *Client) checkStillThere(ctx context.Context, in Jobs, id string, s spec) error {
	for _, ref := range in.Volumes {
		if !s.names(ref.ID) {
			continue
		}
		v, _, err := c.readVolume(ctx, in.Namespace, ref.ID)
		if err != nil {
			return err
		}
		if v == nil || refOf(v) != ref {
			return api.Errorf(api.ChangedMeanwhile, "job %s stays stopped, because someone else removed or replaced its volume %s", id, ref.ID).
				WithHint("start the job yourself if it should run on what is there now, then retry; or abandon the run")
		}
	}
	return nil
}

// dispatchAgain stands in for a revert, which Nomad refuses for every dispatched job.
func (c *Client) dispatchAgain(ctx context.Context, namespace, id string) (bool, error) {
	// Only this read returns the payload as it was sent.
	child, err := c.readJob(ctx, namespace, id)
	if err != nil || child == nil {
		return false, err
	}
	meta := map[string]string{}
	for _, key := range slices.Concat(child.ParameterizedJob.MetaRequired, child.ParameterizedJob.MetaOptional) {
		if value, ok := child.Meta[key]; ok {
			meta[key] = value
		}
	}
	var again *nomadapi.JobDispatchResponse
	err = c.write(ctx, namespace, func(w *nomadapi.WriteOptions) (err error) {
		w.IdempotencyToken = "slipway-" + task.ScopeOf(ctx).Owner.Run + "-" + id
		again, _, err = c.api.Jobs().DispatchOpts(&nomadapi.DispatchOptions{JobID: *child.ParentID, Meta: meta, Payload: child.Payload, Priority: *child.Priority}, w)
		return err
	})
	switch {
	case says(err, "is stopped", "job not found", "is not a parameterized job"):
		task.Warn(ctx, "dispatched job %s was cut short, and cannot be dispatched again: %s", id, wordsOf(err))
		return false, nil
	case err == nil:
		task.Warn(ctx, "dispatched job %s was cut short, and starts again from its beginning as %s", id, again.DispatchedJobID)
	}
	return err == nil, classify("dispatch job "+id+" again", err)
}
