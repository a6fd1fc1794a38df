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
	// Deleted are the IDs of those that the run itself has deleted.
	Deleted []string `json:"deleted,omitempty"`
	// Unsure are the jobs of a stop that failed, which it may not have reached.
	Unsure []JobRef `json:"unsure,omitempty"`
}

func stopWrite(id string) string { return "stop " + id }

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
		case *j.Stop && !task.MayHaveSent(ctx, stopWrite(ref.ID)):
			continue // someone else's stop, which is not this run's to undo
		case *j.Stop:
		case *j.Version != ref.Version:
			return nil, errJobChanged(ref.ID, "updated")
		case !isLive(&nomadapi.JobListStub{Type: *j.Type, Status: *j.Status, Periodic: j.IsPeriodic(), ParameterizedJob: j.IsParameterized()}):
			continue
		default:
			if err := task.Sent(ctx, stopWrite(ref.ID), classify("stop job "+ref.ID, c.deregisterJob(ctx, in.Namespace, ref.ID, false))); err != nil {
				return nil, err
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
	if stubs, err = c.family(ctx, in); len(stubs) > 0 {
		return task.None{}, task.Again(api.Errorf(api.SystemUnavailable, "Nomad still has job %s after it was purged", stubs[0].ID))
	}
	return task.None{}, err
}
