package workflows

import (
	"slices"

	"github.com/slipway-dev/slipway/activities/checks"
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// planChecks runs the worker's before_erase checks, and returns the steps that run them again before the point of no return.
func (e *evacuation) planChecks(r *run.Run) (steps []run.Step, err error) {
	if !e.erases() && !e.wipes {
		return nil, nil
	}
	names, err := run.Do(r, checks.List, task.None{})
	switch plugins := e.plugins(); {
	case err != nil || len(names) == 0 && plugins == "":
		return nil, err
	case len(names) == 0 && !e.in.AllowUncheckedErase:
		return nil, api.Errorf(api.CheckMissing, "%s hosts the CSI node plugin %s, which may keep replicas on its disks, and no before_erase check is set", e.Hostname, plugins).
			WithHint("add one to the worker's config file; if the plugin keeps no data on its hosts, pass --allow-unchecked-erase (allow_unchecked_erase: true)")
	case len(names) == 0:
		r.Warn("nothing checks that the CSI node plugin %s keeps no data on %s", plugins, e.Hostname)
		return nil, nil
	}
	if e.marks.Name == "" {
		if e.marks, err = run.Do(r, maas.Identify, e.SystemID); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		if err := e.pass(r, name, api.StagePlan); err != nil {
			return nil, err
		}
		steps = append(steps, run.Step{
			Name: "before-erase", Summary: "Pass the check " + name + " for " + e.Hostname,
			Guard: func(r *run.Run) error {
				err := e.pass(r, name, api.StageErase)
				if err == nil && !slices.Contains(e.out.ChecksPassed, name) {
					e.out.ChecksPassed = append(e.out.ChecksPassed, name)
				}
				return err
			},
		})
	}
	return steps, nil
}

func (e *evacuation) pass(r *run.Run, name string, stage api.CheckStage) error {
	facts := api.MachineFacts{
		Stage: stage, SystemID: e.SystemID, Hostname: e.Hostname, HardwareUUID: e.marks.UUID, Zone: e.Zone.Name, Pool: e.Pool.Name,
		Tags: orEmpty(e.Tags), MACs: orEmpty(e.found.MACs), Addresses: orEmpty(e.marks.Addresses), Disks: orEmpty(e.found.Disks),
		Erase: e.in.Erasure(), Nodes: orEmpty(e.facts),
	}
	_, err := run.Wait(r, checks.Pass, "the check "+name+" to pass", checks.Request{Name: name, Facts: facts})
	return err
}

// orEmpty spares a script the difference between null and [].
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }
