package nomadnode

import (
	"cmp"
	"fmt"
	"time"

	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/budget"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/node/turn"
	"github.com/slipway-dev/slipway/workflows/run"
)

// systemJobsReturn allows for an image to be pulled again.
const systemJobsReturn = 10 * time.Minute

// PlanDrain plans to empty the client without stranding its volumes. With purge, it refuses one that is not down.
func (n *Node) PlanDrain(r *run.Run, options api.DrainOptions, purge bool, out *api.DrainNodeOutput) (drain node.Drain, err error) {
	n.request, n.out = nomad.DrainRequest{Node: n.ref, Options: options, Purge: purge}, out
	*out = api.DrainNodeOutput{NodeID: n.ref.ID, Name: n.ref.Name}
	if n.plan, err = run.Do(r, nomad.PlanDrain, n.request); err != nil {
		return drain, err
	}
	out.Volumes = n.plan.Volumes
	for _, warning := range n.plan.Warnings {
		r.Warn("%s", warning)
	}
	if n.plan.Drained {
		out.MakeEligible = nomad.MakeEligible(n.ref.ID, false)
		return drain, nil
	}
	drain.Workloads = []run.Step{n.drainWork(), n.awaitVolumes()}
	if len(n.plan.SystemHolders) > 0 {
		drain.Workloads = append(drain.Workloads, n.stopSystemHolders())
	}
	if !options.KeepSystemJobs {
		drain.SystemJobs = []run.Step{n.drainSystem()}
	}
	return drain, nil
}

func (n *Node) phase(phase nomad.Phase) nomad.Drain {
	return nomad.Drain{DrainRequest: n.request, Phase: phase, Work: n.plan.Work, PluginsStoppedEarly: n.plan.PluginsStoppedEarly}
}

func (n *Node) await(r *run.Run, phase nomad.Phase, what string) error {
	return run.Await(nomad.AwaitDrain, what, n.phase(phase))(r)
}

func (n *Node) drainWork() run.Step {
	deadline := cmp.Or(time.Duration(n.request.Options.Deadline), api.DefaultDrainDeadline)
	details := run.Details{"node " + n.ref.ID}
	details.AddFew("move", n.plan.Services)
	details.AddFew(fmt.Sprintf("let finish, for at most %s", deadline), n.plan.Batch)
	reverse := nomad.MakeEligible(n.ref.ID, true)
	return run.Step{
		Name: "drain-node", Summary: "Drain " + n.ref.Name + ", keeping its system jobs", Details: details, Unbound: details[1:],
		Leftover: fmt.Sprintf("node %s may be drained or draining; `%s` puts it back in service", n.ref.Name, reverse),
		Admit:    turn.Take(turn.Request{System: api.Nomad, Claim: budget.Claim{Node: budget.Node{ID: n.ref.ID, Name: n.ref.Name}}}),
		Do: func(r *run.Run) error {
			n.out.MakeEligible = reverse
			return run.Call(nomad.StartDrain, n.phase(nomad.PhaseWork))(r)
		},
		Undo: func(r *run.Run) error {
			// The report comes first, while the work that found no other node has not yet come back.
			if err := n.reportEvictions(r); err != nil {
				r.Warn("cannot tell what the drain moved: %v", err)
			}
			if moved := nomad.Names(n.out.Moved); len(moved) > 0 {
				r.Warn("moved off %s, and not moved back: %s", n.ref.Name, text.Few(moved, 5))
			}
			return n.endDrain(r)
		},
	}
}

// endDrain ends both phases. What the drain moved or cut short stays so.
func (n *Node) endDrain(r *run.Run) error {
	found := nomad.Found{Node: n.ref, Eligible: n.plan.Eligible, System: n.plan.System}
	if _, err := run.Do(r, nomad.UndoDrain, found); err != nil {
		return err
	}
	n.out.MakeEligible = ""
	if !n.stoppedSystem || !r.Since(run.SecondEdition) {
		return nil
	}
	r.SetLeftover("system jobs may not be running on " + n.ref.Name + ": " + text.Few(found.System, 5))
	return run.Await(nomad.AwaitSystemJobs, "the system jobs to return to "+n.ref.Name, found, run.Within(systemJobsReturn))(r)
}

func (n *Node) reportEvictions(r *run.Run) error {
	found, err := run.Do(r, nomad.FindEvictions, n.phase(nomad.PhaseWork))
	if err != nil {
		return err
	}
	n.out.Evictions = found
	if blocked := nomad.Names(found.Blocked); len(blocked) > 0 {
		r.Warn("stopped with no other node to run on: %s", text.Few(blocked, 5))
	}
	if cut := nomad.Names(found.CutShort); len(cut) > 0 {
		r.Warn("batch work cut short at the deadline: %s", text.Few(cut, 5))
	}
	return nil
}

func (n *Node) awaitVolumes() run.Step {
	what := "the work to leave " + n.ref.Name + " and its volumes to detach"
	volumes := run.Listing("volumes", n.plan.Volumes)
	return run.Step{
		Name: "await-detach", Summary: "Wait for " + what, Details: volumes, Unbound: volumes,
		Do: func(r *run.Run) error {
			if err := n.await(r, nomad.PhaseWork, what); err != nil {
				return err
			}
			n.out.MakeEligible = nomad.MakeEligible(n.ref.ID, false)
			return n.reportEvictions(r)
		},
	}
}

// stopSystemHolders stops the system jobs that hold volumes first, since the second phase would stop the plugin along with them.
func (n *Node) stopSystemHolders() run.Step {
	var names []string
	for _, a := range n.plan.SystemHolders {
		names = append(names, a.Name)
	}
	return run.Step{
		Name: "stop-system-holders", Summary: "Stop the system jobs that hold volumes on " + n.ref.Name, Details: run.Listing("stop", names),
		Do: func(r *run.Run) error {
			n.stoppedSystem = true
			if _, err := run.Do(r, nomad.StopAllocations, nomad.Allocations{Node: n.ref, Allocations: n.plan.SystemHolders}); err != nil {
				return err
			}
			return n.await(r, nomad.PhaseWork, "the system jobs' volumes to detach")
		},
	}
}

func (n *Node) drainSystem() run.Step {
	return run.Step{
		Name: "drain-system-jobs", Summary: "Stop the system jobs on " + n.ref.Name, Details: run.Listing("stop", n.plan.System),
		Do: func(r *run.Run) error {
			n.stoppedSystem = len(n.plan.System) > 0
			if _, err := run.Do(r, nomad.StartDrain, n.phase(nomad.PhaseSystem)); err != nil {
				return err
			}
			return n.await(r, nomad.PhaseSystem, "the system jobs on "+n.ref.Name+" to stop")
		},
	}
}
