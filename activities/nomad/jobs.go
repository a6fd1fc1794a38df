package nomad

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	nomadapi "github.com/hashicorp/nomad/api"
)

// job is what slipway needs of a Nomad job. The job's body, which may hold secrets, goes no further.
type job struct {
	*nomadapi.JobListStub
	spec
}

// spec is the part of a job that a listing leaves out.
type spec struct {
	modifyIndex, version uint64
	dispatched           bool
	wants                []want
	// plugins are the IDs of the CSI plugins that the job runs.
	plugins []string
}

// want is one volume request of one task group.
type want struct {
	nomadapi.VolumeRequest
	group string
	count int
}

func specOf(j *nomadapi.Job) spec {
	s := spec{modifyIndex: *j.JobModifyIndex, version: *j.Version, dispatched: j.Dispatched}
	for _, g := range j.TaskGroups {
		for _, alias := range slices.Sorted(maps.Keys(g.Volumes)) {
			s.wants = append(s.wants, want{*g.Volumes[alias], *g.Name, *g.Count})
		}
		for _, t := range g.Tasks {
			if t.CSIPluginConfig != nil {
				s.plugins = append(s.plugins, t.CSIPluginConfig.ID)
			}
		}
	}
	return s
}

// slot says whether the CSI volume belongs to the request, and to which copy of a per_alloc one.
func (w want) slot(volume string) (int, bool) {
	if w.Type != nomadapi.CSIVolumeTypeCSI || !w.PerAlloc {
		return 0, w.Type == nomadapi.CSIVolumeTypeCSI && w.Source == volume
	}
	n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(volume, w.Source+"["), "]"))
	return n, err == nil && n >= 0 && volume == w.Source+"["+strconv.Itoa(n)+"]"
}

// owns includes the per_alloc volumes that a higher count left behind.
func (w want) owns(volume string) bool {
	_, ok := w.slot(volume)
	return ok
}

// names reports whether the job as it stands would mount the volume.
func (s spec) names(volume string) bool {
	return slices.ContainsFunc(s.wants, func(w want) bool {
		n, ok := w.slot(volume)
		return ok && (!w.PerAlloc || n < w.count)
	})
}

func isBatch(kind string) bool {
	return kind == nomadapi.JobTypeBatch || kind == nomadapi.JobTypeSysbatch
}

// isLive reports whether a job runs or may yet. Status decides only for a batch
// job that has finished, which must not be stopped: its undo would run it again.
func isLive(j *nomadapi.JobListStub) bool {
	finished := isBatch(j.Type) && j.Status == "dead" && !j.Periodic && !j.ParameterizedJob
	return !j.Stop && !finished
}

// inFamily reports whether a job is root or descends from it. A child's ID
// starts with its parent's, which still holds when a parent between them is gone.
func inFamily(j *nomadapi.JobListStub, root string) bool {
	return j.ID == root || j.ParentID == root ||
		strings.HasPrefix(j.ParentID, root+"/periodic-") || strings.HasPrefix(j.ParentID, root+"/dispatch-")
}

func (c *Client) readJob(ctx context.Context, namespace, id string) (*nomadapi.Job, error) {
	return read(ctx, c, "job "+id, namespace, byID(c.api.Jobs().Info, id))
}

// listJobs returns the jobs whose IDs start with prefix, parents before their children.
func (c *Client) listJobs(ctx context.Context, namespace, prefix string) ([]*nomadapi.JobListStub, error) {
	stubs, err := read(ctx, c, "the jobs", namespace, func(q *nomadapi.QueryOptions) ([]*nomadapi.JobListStub, *nomadapi.QueryMeta, error) {
		q.Prefix = prefix
		return c.api.Jobs().List(q)
	})
	slices.SortFunc(stubs, func(a, b *nomadapi.JobListStub) int { return strings.Compare(a.ID, b.ID) })
	return stubs, err
}

// jobs returns every job of a namespace. It reads only those that have changed since the last time.
func (c *Client) jobs(ctx context.Context, namespace string) ([]job, error) {
	stubs, err := c.listJobs(ctx, namespace, "")
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	known := c.specs[namespace]
	c.mu.Unlock()

	jobs, specs := make([]job, 0, len(stubs)), make(map[string]spec, len(stubs))
	for _, stub := range stubs {
		s, ok := known[stub.ID]
		// A finished child job cannot run again, and there may be thousands.
		if spent := stub.ParentID != "" && !stub.Stop && !isLive(stub); !spent && (!ok || s.modifyIndex != stub.JobModifyIndex) {
			whole, err := c.readJob(ctx, namespace, stub.ID)
			if err != nil {
				return nil, err
			}
			if whole == nil {
				continue
			}
			s, stub.Stop = specOf(whole), *whole.Stop
		}
		jobs, specs[stub.ID] = append(jobs, job{stub, s}), s
	}
	c.mu.Lock()
	c.specs[namespace] = specs
	c.mu.Unlock()
	return jobs, nil
}

func (c *Client) jobAllocations(ctx context.Context, namespace, id string) ([]*nomadapi.AllocationListStub, error) {
	return read(ctx, c, "the allocations of job "+id, namespace, func(q *nomadapi.QueryOptions) ([]*nomadapi.AllocationListStub, *nomadapi.QueryMeta, error) {
		return c.api.Jobs().Allocations(id, false, q)
	})
}

// isFinal reports whether an allocation's tasks have ended, as far as Nomad will ever know.
func isFinal(clientStatus string) bool {
	return clientStatus == nomadapi.AllocClientStatusComplete || clientStatus == nomadapi.AllocClientStatusFailed ||
		clientStatus == nomadapi.AllocClientStatusLost
}

func meantToRun(desired, clientStatus string) bool {
	return desired == nomadapi.AllocDesiredStatusRun && !isFinal(clientStatus)
}
