package nomad

import (
	"context"
	"slices"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/api"
)

// Work picks out the allocations that a drain met from those that had ended before it.
type Work struct {
	// Live are the IDs of those that were meant to run at the time of the plan.
	Live []string `json:"live,omitempty"`
	// Newest is the highest CreateIndex at that time. Any above it came later.
	Newest uint64 `json:"newest"`
}

func workOf(allocs []*nomadapi.Allocation) (w Work) {
	for _, a := range allocs {
		w.Newest = max(w.Newest, a.CreateIndex)
		if meantToRun(a.DesiredStatus, a.ClientStatus) {
			w.Live = append(w.Live, a.ID)
		}
	}
	return w
}

func migrating(a *nomadapi.Allocation) bool {
	return a.DesiredTransition.Migrate != nil && *a.DesiredTransition.Migrate
}

// evicted reports whether the drain has stopped the allocation, rather than its job or its own end.
func (w Work) evicted(a *nomadapi.Allocation) bool {
	met := a.CreateIndex > w.Newest || slices.Contains(w.Live, a.ID)
	return met && !isSystem(a) && migrating(a) && a.DesiredStatus != nomadapi.AllocDesiredStatusRun
}

// Names names evicted allocations for people.
func Names(evictions []api.Eviction) []string {
	return describe(evictions, func(e api.Eviction) string { return qualified(e.Namespace, e.Allocation) })
}

// evictionFinder remembers what has moved, so that a wait asks only about the rest.
type evictionFinder struct {
	client *Client
	work   Work
	moved  map[string]api.Eviction
}

func (c *Client) evictionFinder(work Work) *evictionFinder {
	return &evictionFinder{client: c, work: work, moved: map[string]api.Eviction{}}
}

func (c *Client) findEvictions(ctx context.Context, in Drain) (api.Evictions, error) {
	allocs, _, err := c.nodeAllocations(ctx, in.Node)
	if err != nil {
		return api.Evictions{}, err
	}
	return c.evictionFinder(in.Work).among(ctx, allocs)
}

func (f *evictionFinder) among(ctx context.Context, allocs []*nomadapi.Allocation) (found api.Evictions, err error) {
	for _, a := range allocs {
		if !f.work.evicted(a) {
			continue
		}
		e := api.Eviction{Namespace: a.Namespace, Job: a.JobID, Allocation: a.Name}
		if isBatch(*a.Job.Type) {
			found.CutShort = append(found.CutShort, e)
			continue
		}
		missed := false
		if moved, ok := f.moved[a.ID]; ok {
			e = moved
		} else if missed, err = f.follow(ctx, a, &e); err != nil {
			return found, err
		}
		if e.To != "" {
			found.Moved, f.moved[a.ID] = append(found.Moved, e), e
		} else if missed {
			found.Blocked = append(found.Blocked, e)
		}
	}
	return found, nil
}

// follow fills in a service's replacement. With none, it reports whether the job is short of one.
func (f *evictionFinder) follow(ctx context.Context, a *nomadapi.Allocation, e *api.Eviction) (missed bool, err error) {
	siblings, err := f.client.jobAllocations(ctx, a.Namespace, a.JobID)
	if err != nil {
		return false, err
	}
	copies := 0
	for _, s := range siblings {
		if s.TaskGroup != a.TaskGroup {
			continue
		}
		runs := meantToRun(s.DesiredStatus, s.ClientStatus)
		if runs {
			copies++
		}
		// A replacement that failed was still placed; its status tells the rest.
		if s.Name == a.Name && s.CreateIndex > a.CreateIndex && s.NodeID != a.NodeID && (runs || e.To == "") {
			e.To, e.Status = s.NodeName, s.ClientStatus
		}
	}
	if e.To != "" {
		return false, nil
	}
	j, err := f.client.readJob(ctx, a.Namespace, a.JobID)
	if err != nil || j == nil || *j.Stop {
		return false, err
	}
	group := j.LookupTaskGroup(a.TaskGroup)
	return group != nil && copies < *group.Count, nil
}
