package nomad

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/internal/text"
)

// The activities that hold a cluster to what it was before a client's maintenance.
var (
	// ReadHealth reads that, before the drain.
	ReadHealth = task.Read(Tasks, "NomadReadHealth", "Note how healthy the workloads are", (*Client).readHealth)
	// AwaitRecovered waits until the client's system jobs and plugins run, and its services are no worse than they were.
	AwaitRecovered = task.Wait(Tasks, "NomadAwaitRecovered", (*Client).awaitRecovered)
)

// Health is how well a client's workloads are doing, wherever they run.
type Health struct {
	Services []Group `json:"services,omitempty"`
	// System also has the jobs that an earlier drain has stopped there, and Plugins the CSI node plugins that they run.
	System  []Group  `json:"system,omitempty"`
	Plugins []string `json:"plugins,omitempty"`
}

// Group is a task group, and how many of its allocations are healthy.
type Group struct {
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Name      string `json:"name"`
	Healthy   int    `json:"healthy,omitempty"`
}

func (g Group) String() string { return qualified(g.Namespace, g.Job) + "." + g.Name }

func groupOf(a *nomadapi.Allocation) Group {
	return Group{Namespace: a.Namespace, Job: a.JobID, Name: a.TaskGroup}
}

func runsNow(desired, status string) bool {
	return desired == nomadapi.AllocDesiredStatusRun && status == nomadapi.AllocClientStatusRunning
}

func (c *Client) readHealth(ctx context.Context, ref NodeRef) (h Health, err error) {
	allocs, _, err := c.nodeAllocations(ctx, ref)
	slices.SortStableFunc(allocs, func(a, b *nomadapi.Allocation) int { return cmp.Compare(b.CreateIndex, a.CreateIndex) })
	var seen []Group
	for _, a := range allocs {
		group, running := groupOf(a), runsNow(a.DesiredStatus, a.ClientStatus)
		switch {
		case slices.Contains(seen, group):
		case isSystem(a):
			// Its latest allocation says whether the job belongs there.
			seen = append(seen, group)
			if running || migrating(a) || a.ClientStatus == nomadapi.AllocClientStatusLost {
				h.System, h.Plugins = append(h.System, group), append(h.Plugins, nodePluginsOf(a)...)
			}
		case running && *a.Job.Type == nomadapi.JobTypeService:
			seen = append(seen, group)
			if group.Healthy, err = c.countHealthy(ctx, group); err != nil {
				return h, err
			}
			h.Services = append(h.Services, group)
		}
	}
	return h, err
}

func (c *Client) countHealthy(ctx context.Context, g Group) (n int, err error) {
	allocs, err := c.jobAllocations(ctx, g.Namespace, g.Job)
	for _, a := range allocs {
		unwell := a.DeploymentStatus != nil && a.DeploymentStatus.Healthy != nil && !*a.DeploymentStatus.Healthy
		if a.TaskGroup == g.Name && runsNow(a.DesiredStatus, a.ClientStatus) && !unwell {
			n++
		}
	}
	return n, err
}

// wanted returns how many allocations a group is to have now: none if its job has been stopped.
func (c *Client) wanted(ctx context.Context, g Group) (int, error) {
	j, err := c.readJob(ctx, g.Namespace, g.Job)
	if j == nil || *j.Stop || j.LookupTaskGroup(g.Name) == nil {
		return 0, err
	}
	return *j.LookupTaskGroup(g.Name).Count, nil
}

// Recovery is a client, and how things were before its maintenance.
type Recovery struct {
	Node   NodeRef `json:"node"`
	Before Health  `json:"before"`
}

func (c *Client) systemJobsAway(ctx context.Context, in Recovery) (away []Group, err error) {
	allocs, _, err := c.nodeAllocations(ctx, in.Node)
	if err != nil {
		return nil, err
	}
	for _, group := range in.Before.System {
		if slices.ContainsFunc(allocs, func(a *nomadapi.Allocation) bool {
			return groupOf(a) == group && runsNow(a.DesiredStatus, a.ClientStatus) && !migrating(a)
		}) {
			continue
		}
		if n, err := c.wanted(ctx, group); err != nil {
			return nil, err
		} else if n > 0 {
			away = append(away, group)
		}
	}
	return away, nil
}

// agentsAway lists the system jobs and plugins that a client in service lacks. A plugin's entry outlives its allocation.
func (c *Client) agentsAway(ctx context.Context, in Recovery, node *nomadapi.Node) ([]string, error) {
	away, err := c.systemJobsAway(ctx, in)
	if err != nil || len(away) > 0 {
		return describe(away, func(g Group) string { return "system job " + g.String() + " does not run there" }), err
	}
	allocs, _, err := c.nodeAllocations(ctx, in.Node)
	var unwell []string
	for _, a := range allocs {
		for _, id := range nodePluginsOf(a) {
			info := cmp.Or(node.CSINodePlugins[id], &nomadapi.CSIInfo{})
			if runsNow(a.DesiredStatus, a.ClientStatus) && slices.Contains(in.Before.Plugins, id) && (!info.Healthy || info.AllocID != a.ID) {
				unwell = append(unwell, "CSI plugin "+id+" is not healthy there")
			}
		}
	}
	return unwell, err
}

func (c *Client) awaitRecovered(ctx context.Context, in Recovery) (task.None, error) {
	return task.None{}, watch(ctx, func() (string, blocker, error) {
		node, _, err := c.needNode(ctx, in.Node)
		if err != nil {
			return "", nil, err
		}
		var worse []string
		if node.Status != nomadapi.NodeStatusReady {
			worse = []string{"node " + node.Name + " is " + node.Status}
		} else if isEligible(node) {
			worse, err = c.agentsAway(ctx, in, node)
		}
		for _, group := range in.Before.Services {
			healthy, uncounted := c.countHealthy(ctx, group)
			wanted, unread := c.wanted(ctx, group)
			if err = cmp.Or(err, uncounted, unread); healthy < min(group.Healthy, wanted) {
				worse = append(worse, fmt.Sprintf("%s has %d of the %s that it had", group, healthy, text.Count(group.Healthy, "healthy allocation")))
			}
		}
		return text.Few(worse, 5), nil, err
	})
}
