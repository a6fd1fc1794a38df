package talosnode

import (
	"cmp"
	"slices"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Replacement is the two halves of a swap, each a Unit of its own.
type Replacement struct {
	Remove, Join []run.Step
	// RemoveFirst is true for a node that is dead, since etcd takes no member beside a dead one, and for a worker whose name the spare takes.
	RemoveFirst bool
	// RequireSpare fails if the spare no longer waits.
	RequireSpare run.Work
}

// SpareOf is the spare's half of an input.
func SpareOf(in *api.ReplaceInput) JoinRequest {
	return JoinRequest{Nodes: []api.Joiner{{Address: in.With}}, Config: in.Config, AllowInstalled: in.AllowInstalled, Timeout: in.Timeout}
}

// PlanReplacement judges each half against the cluster as the other will have left it.
func (c *Cluster) PlanReplacement(r *run.Run, in *api.ReplaceInput, out *api.ClusterOutput) (swap Replacement, err error) {
	joiners, err := SpareOf(in).look(r, c.ID, c.controlPlanes(nil))
	if err != nil {
		return swap, err
	}
	spare := joiners[0]
	removal := RemovalRequest{Nodes: []string{in.Node}, Options: in.ScaleDownOptions, MissingOK: in.MissingOK}
	old, err := c.findOld(r, in, removal, spare)
	if err != nil {
		return swap, err
	}
	forJoin, forRemoval := c, c
	if old != nil {
		if swap.RemoveFirst, err = mustGoFirst(old, spare); err != nil {
			return swap, err
		}
		onlyRemove := "to remove the old node and add none, use `slipway cluster scale-down " + text.Shell(old.Result.Name) + "`"
		if err := requireOwnSpare(r, in, spare, old.Result.Name, true, onlyRemove); err != nil {
			return swap, err
		}
		if swap.RemoveFirst {
			forJoin = c.without(old)
		} else {
			forRemoval = c.with(spare)
		}
		leavers, _, err := forRemoval.PlanRemoval(r, removal, out)
		if err != nil || len(leavers) == 0 {
			return swap, cmp.Or(err, c.errNoNode(in.Node))
		}
		phases := leavers[0].Removal()
		swap.Remove = run.InUnit("old", slices.Concat(phases.Cordon, phases.Workloads, phases.Prepare, phases.Leave))
	}
	if joiners, err = forJoin.PlanJoin(r, SpareOf(in), out); err != nil {
		return swap, err
	}
	swap.Join, swap.RequireSpare = run.InUnit("spare", joiners[0].Join()), joiners[0].requireWaiting
	return swap, nil
}

// findOld returns nil if the node is gone and may be, or if the spare has its name by now.
func (c *Cluster) findOld(r *run.Run, in *api.ReplaceInput, request RemovalRequest, spare *Joiner) (*Leaver, error) {
	e, err := c.find(in.Node)
	if err != nil {
		return nil, err
	}
	if e != nil && spare.request.State == talos.Configured && slices.Contains(e.candidates(), spare.request.Address) {
		if in.MissingOK {
			return nil, nil
		}
		return nil, requireOwnSpare(r, in, spare, e.name, false, "if it has been replaced already, pass --missing-ok (missing_ok: true)")
	}
	leavers, err := c.findLeavers(r, request, &api.ClusterOutput{})
	if len(leavers) == 0 {
		return nil, err
	}
	return leavers[0], err
}

// requireOwnSpare refuses a machine that is a node already, unless a replacement of the same old node has made it one.
// A slip in the address would otherwise wipe the old node and add none, or pass for a swap that is done.
func requireOwnSpare(r *run.Run, in *api.ReplaceInput, spare *Joiner, old string, unfinished bool, otherwise string) error {
	if spare.request.State != talos.Configured {
		return nil
	}
	own, err := run.Do(r, runs.WasSpare, runs.SpareSearch{
		Search:    runs.Search{Workflow: api.ReplaceNode, Sites: []string{r.Pin(talos.System)}, Indexed: r.Indexed(), Names: []string{in.Subject(), old}},
		Addresses: []string{reach.Canonical(in.With), spare.Result.Address}, Unfinished: unfinished,
	})
	if err != nil || own {
		return err
	}
	return api.Errorf(api.IdentityMismatch, "%s is the node %s, not a spare in maintenance mode", spare.Result.Address, spare.request.Name()).
		WithHint("check the address; %s", otherwise)
}

func mustGoFirst(old *Leaver, spare *Joiner) (bool, error) {
	name, sameName := old.Result.Name, talos.SameName(old.Result.Name, spare.Result.Name)
	switch {
	case old.Result.ControlPlane != spare.Result.ControlPlane:
		return false, api.Errorf(api.InvalidInput, "config: it makes a %s, and %s is a %s", roleWord(spare.Result.ControlPlane), name, roleWord(old.Result.ControlPlane)).
			WithHint("give a config of the same type; `slipway cluster scale-up` and `scale-down` change the cluster's shape")
	case !old.alive() || old.UnhealthyMember():
		return true, nil
	case sameName && old.Result.ControlPlane:
		return false, api.Errorf(api.NameTaken, "%s is alive, so it leaves only once the spare votes, and the spare cannot have its name", name).
			WithHint("give the spare a config with another hostname")
	default:
		return sameName, nil
	}
}

// without is the cluster once a node has left.
func (c *Cluster) without(l *Leaver) *Cluster {
	rest, name := *c, l.Result.Name
	rest.Etcd.Members = slices.DeleteFunc(slices.Clone(c.Etcd.Members), func(m talos.Member) bool { return l.member != nil && m.ID == l.member.ID })
	rest.kube.Nodes = slices.DeleteFunc(slices.Clone(c.kube.Nodes), func(n kube.Node) bool { return n.Name == name })
	rest.Peers = slices.DeleteFunc(slices.Clone(c.Peers), func(p talos.Peer) bool { return p.Nodename == name })
	rest.listNodes()
	return &rest
}

// with is the cluster once a spare has joined.
func (c *Cluster) with(j *Joiner) *Cluster {
	if member, _ := c.Etcd.MemberOf(j.request.Machine); !j.Result.ControlPlane || j.request.State == talos.Configured && member != nil && member.Healthy {
		return c
	}
	grown := *c
	voter := talos.Member{ID: "spare", Name: j.Result.Name, Addresses: append(slices.Clone(j.request.Static), j.request.Address), Healthy: true}
	grown.Etcd.Members = append(slices.Clone(c.Etcd.Members), voter)
	grown.listNodes()
	return &grown
}

func (j *Joiner) requireWaiting(r *run.Run) error {
	if r.StepStarted() || j.request.State != talos.Maintenance {
		return nil
	}
	machines, err := run.Do(r, talos.Inspect, talos.InspectRequest{Addresses: [][]string{{j.request.Address}}, Via: j.request.Via, Required: true})
	if err == nil && machines[0].State != talos.Maintenance {
		return api.Errorf(api.MachineUnreachable, "the spare no longer waits in maintenance mode: %s", machines[0].Describe())
	}
	return err
}
