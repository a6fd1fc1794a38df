package workflows

import (
	"cmp"
	"fmt"
	"time"

	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// DrainNode empties a Nomad client without stranding its volumes.
var DrainNode = run.Define(run.Spec[*api.DrainNodeInput, api.DrainNodeOutput]{
	Systems: []string{nomad.System},
	Timeout: api.DefaultDrainTimeout,
	New: func(in *api.DrainNodeInput, out *api.DrainNodeOutput) run.Operation {
		return &nodeDrain{in: in, out: out}
	},
})

// nodeDrain is the operation. One that powers the node off itself leaves in.Purge
// unset, and puts the purge step after its own.
type nodeDrain struct {
	in  *api.DrainNodeInput
	out *api.DrainNodeOutput

	// node has no ID when it is missing and may be.
	node nomad.NodeRef
	plan nomad.DrainPlan
	// stoppedSystem is true once a system job may have been stopped.
	stoppedSystem bool
}

func (d *nodeDrain) Locks(r *run.Run) (_ []run.Lock, err error) {
	d.node, err = run.Do(r, nomad.FindNode, d.in.Node)
	if d.in.MissingOK && api.IsType(err, api.NotFound) {
		r.Warn("%v", err)
		return nil, nil
	}
	return nomadNodeLocks(d.node.ID), err
}

func nomadNodeLocks(id string) []run.Lock {
	return []run.Lock{nomadLock("node", id)}
}

func nomadLock(kind, name string) run.Lock {
	return run.Lock{System: nomad.System, Site: nomad.Site, Kind: kind, Name: name}
}

func (d *nodeDrain) Plan(r *run.Run) (steps []run.Step, err error) {
	if d.node.ID == "" {
		return nil, nil
	}
	*d.out = api.DrainNodeOutput{NodeID: d.node.ID, Name: d.node.Name}
	if d.plan, err = run.Do(r, nomad.PlanDrain, d.request()); err != nil {
		return nil, err
	}
	d.out.Volumes = d.plan.Volumes
	for _, warning := range d.plan.Warnings {
		r.Warn("%s", warning)
	}
	if d.plan.Drained {
		d.out.MakeEligible = nomad.MakeEligible(d.node.ID, false)
	} else {
		steps = append(steps, d.drainWork(), d.awaitVolumes())
		if len(d.plan.SystemHolders) > 0 {
			steps = append(steps, d.stopSystemHolders())
		}
		if !d.in.KeepSystemJobs {
			steps = append(steps, d.drainSystem())
		}
	}
	if d.in.Purge {
		steps = append(steps, d.purge())
	}
	return steps, nil
}

func (d *nodeDrain) request() nomad.DrainRequest {
	return nomad.DrainRequest{Node: d.node, Options: d.in.DrainOptions, Purge: d.in.Purge}
}

func (d *nodeDrain) phase(phase nomad.Phase) nomad.Drain {
	return nomad.Drain{DrainRequest: d.request(), Phase: phase, Work: d.plan.Work, PluginsStoppedEarly: d.plan.PluginsStoppedEarly}
}

func (d *nodeDrain) drainWork() run.Step {
	deadline := cmp.Or(time.Duration(d.in.Deadline), api.DefaultDrainDeadline)
	details := run.Details{"node " + d.node.ID}
	details.AddFew("move", d.plan.Services)
	details.AddFew(fmt.Sprintf("let finish, for at most %s", deadline), d.plan.Batch)
	return run.Step{
		Name: "drain-node", Summary: "Drain " + d.node.Name + ", keeping its system jobs", Details: details, Unbound: details[1:],
		Do: func(r *run.Run) error {
			d.out.MakeEligible = nomad.MakeEligible(d.node.ID, true)
			return run.Call(nomad.StartDrain, d.phase(nomad.PhaseWork))(r)
		},
		Undo:     d.undo,
		Leftover: fmt.Sprintf("node %s may be drained or draining; `%s` puts it back in service", d.node.Name, nomad.MakeEligible(d.node.ID, true)),
	}
}

// undo ends both phases. What the drain moved or cut short stays so.
func (d *nodeDrain) undo(r *run.Run) error {
	// Looked at first, while what is blocked has not yet come back.
	if err := d.report(r); err != nil {
		r.Warn("cannot tell what the drain moved: %v", err)
	}
	if moved := nomad.Names(d.out.Moved); len(moved) > 0 {
		r.Warn("moved off %s, and not moved back: %s", d.node.Name, text.Few(moved, 5))
	}
	found := nomad.Found{Node: d.node, Eligible: d.plan.Eligible, System: d.plan.System}
	if _, err := run.Do(r, nomad.UndoDrain, found); err != nil {
		return err
	}
	if d.out.MakeEligible = ""; !d.stoppedSystem || !r.Since(run.SecondEdition) {
		return nil
	}
	r.SetLeftover("system jobs may not be running on " + d.node.Name + ": " + text.Few(found.System, 5))
	_, err := run.Wait(r, nomad.AwaitSystemJobs, "the system jobs to return to "+d.node.Name, found, run.Within(systemJobsReturn))
	return err
}

// systemJobsReturn allows for an image to be pulled again.
const systemJobsReturn = 10 * time.Minute

func (d *nodeDrain) report(r *run.Run) error {
	found, err := run.Do(r, nomad.FindEvictions, d.phase(nomad.PhaseWork))
	if err != nil {
		return err
	}
	d.out.Evictions = found
	if blocked := nomad.Names(found.Blocked); len(blocked) > 0 {
		r.Warn("stopped with no other node to run on: %s", text.Few(blocked, 5))
	}
	if cut := nomad.Names(found.CutShort); len(cut) > 0 {
		r.Warn("batch work cut short at the deadline: %s", text.Few(cut, 5))
	}
	return nil
}

func (d *nodeDrain) await(r *run.Run, phase nomad.Phase, what string) error {
	_, err := run.Wait(r, nomad.AwaitDrain, what, d.phase(phase))
	return err
}

func (d *nodeDrain) awaitVolumes() run.Step {
	what := "the work to leave " + d.node.Name + " and its volumes to detach"
	volumes := run.Listing("volumes", d.plan.Volumes)
	return run.Step{
		Name: "await-detach", Summary: "Wait for " + what, Details: volumes, Unbound: volumes,
		Do: func(r *run.Run) error {
			if err := d.await(r, nomad.PhaseWork, what); err != nil {
				return err
			}
			d.out.MakeEligible = nomad.MakeEligible(d.node.ID, false)
			return d.report(r)
		},
	}
}

// stopSystemHolders stops these apart, since the second phase would stop the plugin along with them.
func (d *nodeDrain) stopSystemHolders() run.Step {
	var names []string
	for _, a := range d.plan.SystemHolders {
		names = append(names, a.Name)
	}
	return run.Step{
		Name: "stop-system-holders", Summary: "Stop the system jobs that hold volumes on " + d.node.Name, Details: run.Listing("stop", names),
		Do: func(r *run.Run) error {
			d.stoppedSystem = true
			if _, err := run.Do(r, nomad.StopAllocations, nomad.Allocations{Node: d.node, Allocations: d.plan.SystemHolders}); err != nil {
				return err
			}
			return d.await(r, nomad.PhaseWork, "the system jobs' volumes to detach")
		},
	}
}

const drainSystemStep = "drain-system-jobs"

func (d *nodeDrain) drainSystem() run.Step {
	return run.Step{
		Name: drainSystemStep, Summary: "Stop the system jobs on " + d.node.Name, Details: run.Listing("stop", d.plan.System),
		Do: func(r *run.Run) error {
			d.stoppedSystem = len(d.plan.System) > 0
			if _, err := run.Do(r, nomad.StartDrain, d.phase(nomad.PhaseSystem)); err != nil {
				return err
			}
			return d.await(r, nomad.PhaseSystem, "the system jobs on "+d.node.Name+" to stop")
		},
	}
}

// requireDrained fails if someone has put the node back in service since its drain.
func (d *nodeDrain) requireDrained(r *run.Run) error {
	now, err := run.Do(r, nomad.PlanDrain, d.request())
	if err == nil && !now.Drained {
		return api.Errorf(api.ChangedMeanwhile, "node %s is no longer drained: someone has put it back in service", d.node.Name).WithHint("find out why, then run again")
	}
	return err
}

func (d *nodeDrain) awaitDown(limit ...run.Limit) run.Step {
	what := "Nomad to see that " + d.node.Name + " is down"
	return run.Step{
		Name: "await-down", Summary: "Wait for " + what,
		Guard: func(r *run.Run) error {
			_, err := run.Wait(r, nomad.AwaitDown, what, d.node, limit...)
			return err
		},
	}
}

func (d *nodeDrain) purge() run.Step {
	return run.Step{
		Name: "purge-node", Summary: "Purge " + d.node.Name + " from Nomad", Details: []string{"node " + d.node.ID}, Irreversible: true,
		Guard: run.Call(nomad.CheckPurge, d.node),
		Do: func(r *run.Run) error {
			if _, err := run.Do(r, nomad.PurgeNode, d.node); err != nil {
				return err
			}
			if _, err := run.Wait(r, nomad.AwaitStaysGone, d.node.Name+" to stay gone", d.node); err != nil {
				return err
			}
			d.out.Purged, d.out.MakeEligible = true, ""
			return nil
		},
	}
}
