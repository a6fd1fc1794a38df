package evacuation

import (
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/checks"
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// erasure is what the worker's before_erase checks are told of.
type erasure struct {
	nodes Nodes
	found maas.RetirementPlan
	facts []api.NodeFacts
	out   *api.Evacuated
}

// planChecks runs the checks, and returns the steps that run them again before the point of no return.
func (e *erasure) planChecks(r *run.Run) (steps []run.Step, err error) {
	m := e.nodes.machine
	names, err := run.Do(r, checks.List, task.None{})
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, e.allowUnchecked(r)
	}
	if e.nodes.marks.Name == "" {
		if e.nodes.marks, err = run.Do(r, maas.Identify, m.SystemID); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		if err := e.check(name, api.StagePlan)(r); err != nil {
			return nil, err
		}
		step := run.Step{Name: "before-erase", Summary: "Pass the check " + name + " for " + m.Hostname, Guard: e.check(name, api.StageErase)}
		steps = append(steps, run.AfterLast([]run.Step{step}, func() {
			if !slices.Contains(e.out.ChecksPassed, name) {
				e.out.ChecksPassed = append(e.out.ChecksPassed, name)
			}
		})...)
	}
	return steps, nil
}

// allowUnchecked refuses the host of a storage plugin, unless the input says that it keeps no data.
func (e *erasure) allowUnchecked(r *run.Run) error {
	var all []string
	for _, node := range e.facts {
		all = append(all, node.CSIPlugins...)
	}
	plugins, name := strings.Join(all, ", "), e.nodes.machine.Hostname
	switch {
	case plugins == "":
	case e.nodes.in.AllowUncheckedErase:
		r.Warn("nothing checks that the CSI node plugin %s keeps no data on %s", plugins, name)
	default:
		return api.Errorf(api.CheckMissing, "%s hosts the CSI node plugin %s, which may keep replicas on its disks, and no before_erase check is set", name, plugins).
			WithHint("add one to the worker's config file; if the plugin keeps no data on its hosts, pass --allow-unchecked-erase (allow_unchecked_erase: true)")
	}
	return nil
}

func (e *erasure) check(name string, stage api.CheckStage) run.Work {
	m, marks := e.nodes.machine, e.nodes.marks
	return run.Await(checks.Pass, "the check "+name+" to pass", checks.Request{Name: name, Facts: api.MachineFacts{
		Stage: stage, SystemID: m.SystemID, Hostname: m.Hostname, HardwareUUID: marks.UUID, Zone: m.Zone.Name, Pool: m.Pool.Name,
		Tags: orEmpty(m.Tags), MACs: orEmpty(e.found.MACs), Addresses: orEmpty(marks.Addresses), Disks: orEmpty(e.found.Disks),
		Erase: e.nodes.in.Erasure(), Nodes: orEmpty(e.facts),
	}})
}

// orEmpty spares a script the difference between null and [].
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }
