package nomad

import (
	"context"
	"slices"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// JobRef is one version of one job. CreateIndex tells it from a later job of the same ID.
type JobRef struct {
	ID          string `json:"id"`
	CreateIndex uint64 `json:"create_index"`
	Version     uint64 `json:"version"`
}

// Family is a job with its periodic and dispatched children.
type Family struct {
	Namespace string `json:"namespace"`
	Root      JobRef `json:"root"`
}

// Jobs are jobs as they were before this run stopped them.
type Jobs struct {
	Namespace string   `json:"namespace"`
	Jobs      []JobRef `json:"jobs"`
	// Volumes are the run's. No job is restarted onto one that has gone.
	Volumes []VolumeRef `json:"volumes,omitempty"`
}

func errJobChanged(id, how string) error {
	return api.Errorf(api.ChangedMeanwhile, "job %s was %s by someone else during the run", id, how).
		WithHint("find out who else manages it, then run again")
}

func (c *Client) family(ctx context.Context, in Family) ([]*nomadapi.JobListStub, error) {
	stubs, err := c.listJobs(ctx, in.Namespace, in.Root.ID)
	stubs = slices.DeleteFunc(stubs, func(j *nomadapi.JobListStub) bool { return !inFamily(j, in.Root.ID) })
	if len(stubs) > 0 && stubs[0].ID == in.Root.ID && stubs[0].CreateIndex != in.Root.CreateIndex {
		return nil, errJobChanged(in.Root.ID, "replaced")
	}
	return stubs, err
}

// findLiveJobs is apart from the stop, so that a retry cannot take its own stop for someone else's.
func (c *Client) findLiveJobs(ctx context.Context, in Family) ([]JobRef, error) {
	const batch = 100
	stubs, err := c.family(ctx, in)
	if err != nil {
		return nil, err
	}
	var live []JobRef
	for _, stub := range stubs {
		if !isLive(stub) || len(live) == batch {
			continue
		}
		j, err := c.readJob(ctx, in.Namespace, stub.ID)
		if err != nil {
			return nil, err
		}
		if j != nil && !*j.Stop {
			live = append(live, JobRef{ID: stub.ID, CreateIndex: *j.CreateIndex, Version: *j.Version})
		}
	}
	return live, nil
}

// stopJobs reads each job first: every stop adds a version, and blind repeats would push out the one to go back to.
func (c *Client) stopJobs(ctx context.Context, in Jobs) (stopped []string, err error) {
	for _, ref := range in.Jobs {
		j, err := c.readJob(ctx, in.Namespace, ref.ID)
		switch {
		case err != nil:
			return nil, err
		case j == nil:
			continue
		case *j.CreateIndex != ref.CreateIndex:
			return nil, errJobChanged(ref.ID, "replaced")
		case *j.Stop && task.Attempt(ctx) == 1:
			continue // someone else's stop, which is not this run's to undo
		case *j.Stop:
		case *j.Version != ref.Version:
			return nil, errJobChanged(ref.ID, "updated")
		case !isLive(&nomadapi.JobListStub{Type: *j.Type, Status: *j.Status, Periodic: j.IsPeriodic(), ParameterizedJob: j.IsParameterized()}):
			continue
		default:
			if err := c.deregisterJob(ctx, in.Namespace, ref.ID, false); err != nil {
				return nil, classify("stop job "+ref.ID, err)
			}
		}
		stopped = append(stopped, ref.ID)
	}
	return stopped, nil
}

func (c *Client) deregisterJob(ctx context.Context, namespace, id string, purge bool) error {
	return c.write(ctx, namespace, func(w *nomadapi.WriteOptions) error {
		_, _, err := c.api.Jobs().Deregister(id, purge, w)
		return err
	})
}

// restartJobs restarts all that it can before it reports one that it cannot.
func (c *Client) restartJobs(ctx context.Context, in Jobs) (restarted []string, failure error) {
	for _, ref := range in.Jobs {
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
	before, why := toRestore(ref, versions)
	if before == nil {
		// An earlier attempt's revert looks just like someone else's start.
		ours := why == startedAgain && task.Attempt(ctx) > 1
		if why != "" && !ours {
			task.Warn(ctx, "job %s was left as it is: someone else %s", ref.ID, why)
		}
		return ours, nil
	}
	if err := c.checkStillThere(ctx, in, ref.ID, specOf(before)); err != nil {
		return false, err
	}
	err = c.write(ctx, in.Namespace, func(w *nomadapi.WriteOptions) error {
		_, _, err := c.api.Jobs().Revert(ref.ID, ref.Version, versions[0].Version, w, "", "")
		return err
	})
	if err == nil && isBatch(*before.Type) && !before.IsPeriodic() && !before.IsParameterized() {
		task.Warn(ctx, "batch job %s was cut short, and starts again from its beginning", ref.ID)
	}
	return err == nil, classify("restart job "+ref.ID, err)
}

const startedAgain = "started it again"

// toRestore picks the version to revert to from a job's versions, newest
// first. With none, why says what someone else did, or is "" if the job was never stopped.
func toRestore(ref JobRef, versions []*nomadapi.Job) (before *nomadapi.Job, why string) {
	switch {
	case len(versions) == 0:
		return nil, "purged it"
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

// purgeJob purges children first, so that a failure leaves the parent to find them by.
func (c *Client) purgeJob(ctx context.Context, in Family) (task.None, error) {
	stubs, err := c.family(ctx, in)
	if err != nil {
		return task.None{}, err
	}
	if at := slices.IndexFunc(stubs, isLive); at >= 0 {
		return task.None{}, errJobChanged(stubs[at].ID, "started again")
	}
	for _, stub := range slices.Backward(stubs) {
		if err := c.deregisterJob(ctx, in.Namespace, stub.ID, true); err != nil {
			return task.None{}, classify("purge job "+stub.ID, err)
		}
	}
	return task.None{}, nil
}
