package nomad

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// DrainRequest asks for the plan of a drain.
type DrainRequest struct {
	Node    NodeRef          `json:"node"`
	Options api.DrainOptions `json:"options"`
	// Purge refuses a node that is not down.
	Purge bool `json:"purge,omitempty"`
}

// DrainPlan is what a drain will meet.
type DrainPlan struct {
	// Status is the node's, such as "ready" or "down".
	Status   string `json:"status"`
	Eligible bool   `json:"eligible"`
	// Drained is true when there is nothing to do.
	Drained bool `json:"drained"`
	// Services, Batch and System name the jobs that run on the node.
	Services []string `json:"services,omitempty"`
	Batch    []string `json:"batch,omitempty"`
	System   []string `json:"system,omitempty"`
	// Volumes are those that the node holds, as namespace/ID.
	Volumes []string `json:"volumes,omitempty"`
	// SystemHolders are the system jobs' allocations that hold volumes, and so must go before the plugin.
	SystemHolders []AllocRef `json:"system_holders,omitempty"`
	// NodePlugins are the CSI node plugins that the node hosts.
	NodePlugins []string `json:"node_plugins,omitempty"`
	// PluginsStoppedEarly are the plugins that the drain itself stops before the volumes are free.
	PluginsStoppedEarly []string `json:"doomed,omitempty"`
	Work                Work     `json:"work"`
	Warnings            []string `json:"warnings,omitempty"`
}

// AllocRef is an allocation.
type AllocRef struct {
	Namespace string `json:"namespace"`
	ID        string `json:"id"`
	Name      string `json:"name"`
}

// nodeSurvey is one look at a node.
type nodeSurvey struct {
	node    *nomadapi.Node
	allocs  []*nomadapi.Allocation
	claims  []claim
	plugins plugins
	// attached says that a volume is attached with no claim.
	attached string
}

func (c *Client) planDrain(ctx context.Context, in DrainRequest) (DrainPlan, error) {
	r, err := c.rights(ctx)
	if err = cmp.Or(err, errLacks("drain a node and see all that runs on it", r.lacksToDrain())); err != nil {
		return DrainPlan{}, err
	}
	s, err := c.surveyNode(ctx, in.Node)
	if err == nil && in.Purge {
		err = checkDown(in.Node, s.node.Status)
	}
	if err != nil {
		return DrainPlan{}, err
	}
	plan, err := decideDrain(in.Options, s, r, task.ScopeOf(ctx).Owner)
	if err != nil {
		return plan, err
	}
	if !plan.Drained {
		if err := checkTokenLasts(ctx, r); err != nil {
			return plan, err
		}
	}
	if !plan.Drained && plan.Eligible && !in.Options.KeepSystemJobs {
		if err := c.checkSystemJobsReturn(ctx, r, s); err != nil {
			return plan, err
		}
	}
	unplaced, err := c.unplaceable(ctx, s, r)
	switch {
	case in.Options.AllowUnplaced && api.IsType(err, api.PermissionDenied):
		plan.warn("not checked whether the services can run elsewhere: %v", err)
	case err != nil:
		return plan, err
	case len(unplaced) > 0 && !in.Options.AllowUnplaced:
		return plan, errUnplaced(s.node.Name, unplaced)
	case len(unplaced) > 0:
		plan.warn("with nowhere else to go, these will stop: %s", text.Few(unplaced, 5))
	}
	return plan, nil
}

func errUnplaced(node string, unplaced []string) error {
	return api.Errorf(api.NowhereToGo, "no node but %s can run %s", node, text.Few(unplaced, 5)).
		WithHint("make room elsewhere, or accept the outage with allow_unplaced")
}

func (c *Client) surveyNode(ctx context.Context, ref NodeRef) (s nodeSurvey, err error) {
	if s.node, _, err = c.needNode(ctx, ref); err != nil {
		return s, err
	}
	if s.allocs, _, err = c.nodeAllocations(ctx, ref); err != nil {
		return s, err
	}
	finder := c.claimFinder()
	if s.claims, err = finder.on(ctx, s.node); err != nil {
		return s, err
	}
	if s.attached, err = finder.attached(ctx, s.node, s.claims); err != nil {
		return s, err
	}
	s.plugins = plugins{}
	ids := describe(s.claims, func(c claim) string { return c.volume.PluginID })
	for _, id := range slices.AppendSeq(ids, maps.Keys(s.node.CSIControllerPlugins)) {
		if err := c.readPlugin(ctx, s.plugins, id); err != nil {
			return s, err
		}
	}
	return s, nil
}

func (p *DrainPlan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// decideDrain checks every guard that needs no more of Nomad.
func decideDrain(options api.DrainOptions, s nodeSurvey, r rights, me task.Owner) (DrainPlan, error) {
	p := DrainPlan{Status: s.node.Status, Eligible: isEligible(s.node), Work: workOf(s.allocs), NodePlugins: s.nodePlugins()}
	if err := checkNoForeignDrain(s.node, me); err != nil {
		return p, err
	}
	busy := p.addJobs(options, s)
	var lacking []string
	for _, c := range s.claims {
		if c.alloc == nil {
			p.warn("%s, so the drain waits for that too", c)
			busy = true
			continue
		}
		if err := checkPlugin(c.volume, s.plugins[c.volume.PluginID], []holder{c.holder}); err != nil {
			return p, err
		}
		if c.ofSystemJob() && options.KeepSystemJobs {
			continue
		}
		if c.ofSystemJob() {
			p.SystemHolders = append(p.SystemHolders, AllocRef{c.alloc.Namespace, c.allocID, c.alloc.Name})
			lacking = append(lacking, r.lacks(c.alloc.Namespace, "alloc-lifecycle")...)
		}
		if c.absence() != "" {
			p.warn("%s", c)
		}
		p.Volumes, busy = append(p.Volumes, c.volume.Namespace+"/"+c.volume.ID), true
	}
	if s.attached != "" {
		p.warn("%s, and the drain waits for that to end", s.attached)
	}
	p.Volumes = distinct(p.Volumes)
	p.Drained = !busy && !p.Eligible && s.node.DrainStrategy == nil && s.attached == ""
	return p, cmp.Or(p.checkPlugins(options, s), errLacks("stop the system jobs that hold volumes", lacking))
}

func (c claim) ofSystemJob() bool { return c.running() && c.alloc.JobType == nomadapi.JobTypeSystem }

func isEligible(node *nomadapi.Node) bool {
	return node.SchedulingEligibility == nomadapi.NodeSchedulingEligible
}

// addJobs sorts the node's jobs by kind, and reports whether any allocation has to end.
func (p *DrainPlan) addJobs(options api.DrainOptions, s nodeSurvey) (busy bool) {
	for _, a := range s.allocs {
		if isFinal(a.ClientStatus) {
			continue
		}
		busy = busy || !isSystem(a) || !options.KeepSystemJobs
		switch name := qualified(a.Namespace, a.JobID); {
		case a.DesiredStatus != nomadapi.AllocDesiredStatusRun:
		case isSystem(a):
			p.System = append(p.System, name)
		case isBatch(*a.Job.Type):
			// A job's children come and go, and listing them would change the plan each time.
			p.Batch = append(p.Batch, qualified(a.Namespace, cmp.Or(*a.Job.ParentID, a.JobID)))
		default:
			p.Services = append(p.Services, name)
		}
	}
	p.Services, p.Batch, p.System = distinct(p.Services), distinct(p.Batch), distinct(p.System)
	return busy
}

// checkPlugins looks at the CSI plugins that the drain would stop. Only system jobs can be spared until the volumes are free.
func (p *DrainPlan) checkPlugins(options api.DrainOptions, s nodeSurvey) error {
	for _, a := range s.allocs {
		if !meantToRun(a.DesiredStatus, a.ClientStatus) || isSystem(a) && options.KeepSystemJobs {
			continue
		}
		for _, t := range cmp.Or(a.Job.LookupTaskGroup(a.TaskGroup), &nomadapi.TaskGroup{}).Tasks {
			config := t.CSIPluginConfig
			if config == nil || s.plugins[config.ID] == nil {
				continue
			}
			only := config.Type != nomadapi.CSIPluginTypeNode && slices.Equal(controllersOf(s.plugins[config.ID]), []string{s.node.ID})
			if only && !options.AllowOnlyController {
				return api.Errorf(api.OnlyController, "node %s runs the only healthy controller of CSI plugin %s; without it Nomad frees claims and detaches nothing", s.node.Name, config.ID).
					WithHint("start a controller on another node first, or accept that with allow_only_controller")
			}
			if only {
				p.warn("CSI plugin %s has no other controller, so no volume of it can be attached or detached until one runs again", config.ID)
			}
			if !isSystem(a) && (only || config.Type != nomadapi.CSIPluginTypeController) {
				p.PluginsStoppedEarly = append(p.PluginsStoppedEarly, config.ID)
				p.warn("job %s is not a system job, so Nomad stops CSI plugin %s early and may leave volumes mounted or attached", a.JobID, config.ID)
			}
		}
	}
	return nil
}

// unplaceable asks Nomad's own scheduler to plan each service with the node ruled out. A plan changes nothing.
func (c *Client) unplaceable(ctx context.Context, s nodeSurvey, r rights) (unplaced []string, err error) {
	groups := map[[2]string][]string{}
	var order [][2]string
	for _, a := range s.allocs {
		if key := [2]string{a.Namespace, a.JobID}; *a.Job.Type == nomadapi.JobTypeService && meantToRun(a.DesiredStatus, a.ClientStatus) {
			order, groups[key] = append(order, key), append(groups[key], a.TaskGroup)
		}
	}
	for _, key := range slices.Compact(order) {
		namespace, id := key[0], key[1]
		if err := errLacks("ask whether job "+id+" can run elsewhere", r.lacks(namespace, "submit-job", "plan-job")); err != nil {
			return nil, err
		}
		failed, err := c.planWithout(ctx, namespace, id, s.node.ID)
		if err != nil {
			return nil, err
		}
		for _, group := range distinct(groups[key]) {
			if metric, ok := failed[group]; ok {
				unplaced = append(unplaced, fmt.Sprintf("%s.%s (%s)", qualified(namespace, id), group, reasons(metric, s.node.ID)))
			}
		}
	}
	return distinct(unplaced), nil
}

func (c *Client) planWithout(ctx context.Context, namespace, id, nodeID string) (failed map[string]*nomadapi.AllocationMetric, err error) {
	j, err := c.readJob(ctx, namespace, id)
	if err != nil || j == nil || *j.Stop {
		return nil, err
	}
	j.Constraints = slices.Insert(j.Constraints, 0, nomadapi.NewConstraint("${node.unique.id}", "!=", nodeID))
	for _, g := range j.TaskGroups {
		// A rolling update or a canary would have the plan place only the first few.
		if g.Update != nil {
			g.Update.MaxParallel, g.Update.Canary, g.Update.AutoPromote = g.Count, new(0), new(false)
		}
	}
	err = c.write(ctx, namespace, func(w *nomadapi.WriteOptions) error {
		reply, _, err := c.api.Jobs().Plan(j, false, w)
		if err == nil {
			failed = reply.FailedTGAllocs
		}
		return err
	})
	return failed, classify("ask whether job "+id+" can run elsewhere", err)
}

// reasons is why the other nodes will not do.
func reasons(metric *nomadapi.AllocationMetric, nodeID string) string {
	var why []string
	for constraint := range metric.ConstraintFiltered {
		if !strings.Contains(constraint, nodeID) {
			why = append(why, constraint)
		}
	}
	for resource := range metric.DimensionExhausted {
		why = append(why, "not enough "+resource)
	}
	return cmp.Or(text.Few(distinct(why), 3), "no other node is eligible")
}
