// Package maintenance builds the steps that take a node out of service, work on it, prove that it is back, and return it.
package maintenance

import (
	"cmp"
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/checks"
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/budget"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/machine"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/node/turn"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Visit is one node's time out of service.
type Visit struct {
	in   *api.MaintainInput
	out  *api.MaintainOutput
	node node.Serviceable
	// machine is looked for if the work may need MAAS. noMachine says why there is none.
	machine   machine.Machine
	noMachine error
	// ranOn is set if the node outlived the power of that machine.
	ranOn error
	// before is the node as the plan found it.
	before   node.Facts
	programs checks.Programs
}

// New starts a visit. A return by itself has an input with no work.
func New(in *api.MaintainInput, out *api.MaintainOutput) *Visit { return &Visit{in: in, out: out} }

// SchedulerOf is the one that an input's node must be in, or "".
func SchedulerOf(in *api.MaintainInput) api.Scheduler {
	if in.Upgrade != "" {
		return api.Kubernetes
	}
	return in.System
}

// Locks finds the node, and its machine if the work may need that.
func (v *Visit) Locks(r *run.Run) (locks []run.Lock, err error) {
	if v.node, err = find.Named(r, v.in.Node, SchedulerOf(v.in)); err != nil {
		if api.IsType(err, api.NotFound) && v.in.Upgrade != "" {
			// Nomad was not asked, and may well have a client of that name.
			absent := *api.AsError(err)
			absent.Message += "; an upgrade is for Talos nodes"
			return nil, &absent
		}
		return nil, err
	}
	facts := v.node.Facts()
	r.BindNode(facts.Name, facts.Installation)
	v.noMachine = api.Errorf(api.ChangedMeanwhile, "%s has stopped answering since the run began", facts.Name).WithHint("start the run again")
	if v.in.Reinstall != nil && !facts.Talos || v.in.Reboot && (!facts.Talos || facts.Down) {
		locks, v.noMachine = v.findMachine(r, facts)
	}
	return append(locks, v.node.Locks(r)...), nil
}

// findMachine only picks the machine. The plan proves it.
func (v *Visit) findMachine(r *run.Run, facts node.Facts) ([]run.Lock, error) {
	if r.Pin(maas.System) == "" {
		return nil, api.Errorf(api.InvalidSettings, "slipway needs MAAS to %s %s, and connection %q has none", v.in.Work(), facts.Name, r.Connection()).
			WithHint("set MAAS_API_URL and MAAS_API_KEY; or use a task, or hold")
	}
	name := v.in.MAASMachine
	if name == "" {
		found, err := run.Do(r, maas.IdentifyAll, append(slices.Clone(facts.Marks.MACs), facts.Name))
		i := slices.IndexFunc(found, func(m identity.Marks) bool { return m.Name != "" })
		if i < 0 {
			return nil, cmp.Or[error](err, api.Errorf(api.NotFound, "MAAS has no machine with the name or a MAC of node %s", facts.Name).
				WithHint("name it with --maas-machine; `slipway machine list` shows which it is"))
		}
		name = found[i].Name
	}
	locks, err := v.machine.Find(r, name, api.Expected{})
	r.BindNode(facts.Name, facts.Installation)
	if err != nil {
		return nil, err
	}
	return locks, nil
}

// Look reads the node for a plan. It refuses one that an open run has closed, as one on another connection may have.
func (v *Visit) Look(r *run.Run) (err error) {
	*v.out = api.MaintainOutput{WorkDone: r.EarlierWork()}
	if err := v.node.Look(r, v.out); err != nil {
		return err
	}
	v.before = v.node.Facts()
	v.out.Node, v.out.System, v.out.ControlPlane, v.out.BootID = v.before.Name, v.before.System, v.before.ControlPlane, v.before.BootID
	if v.closedByUs(r) {
		if open, err := run.Do(r, runs.IsOpen, v.before.OutBy); err != nil || open {
			return cmp.Or[error](err, api.Errorf(api.ResourceBusy, "node %s is in the hands of run %s", v.before.Name, v.before.OutBy.ID).
				WithHint("see `slipway status %s`", text.Shell(v.before.OutBy.ID)))
		}
	}
	if v.in.Work() != "" {
		v.programs, err = run.Do(r, checks.PlanPrograms, v.in.Task)
	}
	return err
}

// closedByUs reports whether a run of this installation has left the node out of service.
func (v *Visit) closedByUs(r *run.Run) bool {
	return v.before.Closed && v.before.OutBy.Installation == r.Owner().Installation
}

// limit bounds each wait for the node or its workloads.
func (v *Visit) limit() time.Duration {
	return cmp.Or(time.Duration(v.in.ReturnTimeout), api.DefaultReturnTimeout)
}

// Turn returns the wait for the window and the cluster's budget, after which the run notes how healthy things are.
func (v *Visit) Turn(r *run.Run, work Work) (run.Work, error) {
	limit := cmp.Or(v.in.MaxUnavailable, r.MaxUnavailable(), 1)
	if most := r.MaxUnavailable(); most > 0 && limit > most {
		return nil, api.Errorf(api.InvalidInput, "max_unavailable: connection %q allows at most %d", r.Connection(), most).
			WithHint("lower it, or raise the connection's in the worker's config")
	}
	r.TakesTurn(budget.TurnOf(string(v.before.System), v.before.Node, v.before.Leader, limit))
	if !work.Needed() {
		return v.node.NoteHealth, nil
	}
	claim := budget.Claim{Node: v.before.Node, Limit: limit, Returns: true}
	if _, inRoll := r.ApprovedTarget(); !inRoll {
		cluster, err := turn.Census(r, v.before.System, v.before.Via)
		if err != nil {
			return nil, err
		}
		if obstacle := budget.Obstacle(claim, cluster, nil); obstacle != "" {
			r.Warn("it has to wait for as long as %s", obstacle)
		}
	}
	return run.InOrder(turn.Take(turn.Request{System: v.before.System, Via: v.before.Via, Claim: claim, Window: v.in.Window}), v.node.NoteHealth), nil
}
