package talosnode

import (
	"cmp"
	"slices"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node/kubenode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// RemovalRequest names the nodes to take out of a cluster.
type RemovalRequest struct {
	Nodes     []string
	Options   api.ScaleDownOptions
	MissingOK bool
	// ErasedLater is true when the same run goes on to erase the disks by other means.
	ErasedLater bool
}

// Locks are those of the named nodes.
func (c *Cluster) Locks(names []string) (locks []run.Lock, err error) {
	entries, err := c.findAll(names)
	for _, e := range entries {
		locks = append(locks, nodeLocks(e.name, e.address())...)
	}
	return locks, err
}

// PlanRemoval judges the whole request, so that none of it starts if its end is forbidden.
// stores are those of Longhorn and Rook that the cluster uses.
func (c *Cluster) PlanRemoval(r *run.Run, request RemovalRequest, out *api.ClusterOutput) (leavers []*Leaver, stores []string, err error) {
	if leavers, err = c.findLeavers(r, request, out); err != nil || len(leavers) == 0 {
		return nil, nil, err
	}
	var members []string
	var leaving, withData []*kubenode.Node
	for _, l := range leavers {
		if l.member != nil {
			members = append(members, l.member.ID)
		}
		leaving = append(leaving, l.kube)
		if l.target.State != talos.Maintenance {
			withData = append(withData, l.kube)
		}
	}
	rest, err := c.Etcd.Remove(members...)
	switch {
	case err != nil:
		return nil, nil, err
	case len(members) > 0 && !c.CanSnapshot:
		return nil, nil, talos.ErrNoSnapshotDir
	case len(members) > 0 && rest.NoToleranceWarning() != "":
		r.Warn("%s", rest.NoToleranceWarning())
	}
	stores, err = kubenode.PlanLosses(r, leaving, withData, request.Options)
	for _, l := range leavers {
		l.stores, l.warned = stores, rest.NoToleranceWarning() != ""
	}
	return leavers, stores, err
}

// CheckLeaving refuses nodes that etcd cannot spare all together. It returns the control planes to ask Kubernetes through.
func (c *Cluster) CheckLeaving(r *run.Run, names []string) (via []string, err error) {
	var members []string
	leaving := slices.DeleteFunc(slices.Clone(c.roster), func(e *entry) bool { return !slices.Contains(names, e.name) })
	for _, e := range leaving {
		for _, m := range c.Etcd.Members {
			if e.inEtcd && (talos.SameName(m.Name, e.name) || slices.Contains(m.Addresses, e.address())) {
				members = append(members, m.ID)
			}
		}
	}
	if Lacks(r) != "" {
		return c.controlPlanes(leaving), nil // only plain workers leave such a cluster
	}
	rest, err := c.Etcd.Remove(members...)
	if err == nil && len(members) > 0 && rest.NoToleranceWarning() != "" {
		r.Warn("%s", rest.NoToleranceWarning())
	}
	return c.controlPlanes(leaving), err
}

// RequireWiped judges a request when no cluster answers, as after a destroy. Only maintenance mode then proves that a node is out.
func (c *Cluster) RequireWiped(r *run.Run, request RemovalRequest, out *api.ClusterOutput) error {
	silence := c.Silence()
	if silence == nil {
		return api.Errorf(api.SystemUnavailable, "the cluster answered only at the second try").WithHint("run this again")
	}
	entries, err := c.findAll(request.Nodes)
	if err != nil || !request.MissingOK || len(c.kube.Nodes) > 0 {
		return silence
	}
	machines, err := inspect(r, entries, forPlan(r, nil, request.Options.ResetOptions))
	if err != nil || slices.ContainsFunc(machines, func(m talos.Machine) bool { return m.State != talos.Maintenance }) {
		return cmp.Or(err, silence)
	}
	for _, m := range machines {
		if _, err := judgeWiped(m.Address, m, false); err != nil {
			return err
		}
		out.Nodes = append(out.Nodes, &api.ClusterNode{Name: m.Address, Address: m.Address, State: api.ClusterNodeAbsent})
	}
	r.Warn("the machines are in maintenance mode, but no cluster answered, so none was checked for their members and Nodes")
	return nil
}

// findLeavers looks at each named machine, and ties it to its Node and its etcd member.
func (c *Cluster) findLeavers(r *run.Run, request RemovalRequest, out *api.ClusterOutput) (leavers []*Leaver, err error) {
	entries, err := c.findAll(request.Nodes)
	if err != nil {
		return nil, err
	}
	via, reset := c.controlPlanes(entries), request.Options.ResetOptions
	machines, err := inspect(r, entries, forPlan(r, via, reset))
	if err != nil {
		return nil, err
	}
	if err := c.requireOneCluster(machines); err != nil {
		return nil, err
	}
	for i, e := range entries {
		m := machines[i]
		result := &api.ClusterNode{Name: e.name, Address: m.Address, ControlPlane: e.controlPlane || m.ControlPlane, State: api.ClusterNodePending}
		switch inCluster := e.registered() || m.State == talos.Configured && e.identify(m) == nil; {
		case inCluster:
			l := &Leaver{Result: result, options: request.Options, out: out, target: talos.Target{Machine: m, Via: via, PowerOff: powersOff(m, reset)}}
			if err := c.checkMachine(r, l, e, request.ErasedLater); err != nil {
				return nil, err
			}
			if err := c.link(l, e); err != nil {
				return nil, err
			}
			leavers = append(leavers, l)
		case request.MissingOK:
			result.State = api.ClusterNodeAbsent
		default:
			return nil, c.errNoNode(e.name)
		}
		out.Nodes = append(out.Nodes, result)
	}
	return leavers, nil
}

// checkMachine refuses a machine that is not the node, or whose wipe could not be accounted for.
func (c *Cluster) checkMachine(r *run.Run, l *Leaver, e *entry, erasedLater bool) (err error) {
	m := l.target.Machine
	if err := e.identify(m); err != nil {
		return err
	}
	switch {
	case m.State == talos.Configured:
		if err := requireWipeable(r, m, l.options.ResetOptions); err != nil {
			return err
		}
		listed, _ := c.find(m.Nodename)
		if e.node == nil && listed != nil && listed.node != nil && listed.name == m.Nodename {
			return api.Errorf(api.IdentityMismatch, "the machine at %s calls itself %s, but Kubernetes has that Node at %s", m.Address, m.Nodename, listed.address()).
				WithHint("if it is that Node, name it %s", m.Nodename)
		}
		l.Result.Name = m.Name()
	case m.State == talos.Maintenance:
		same, _ := e.hardware().Compare(m.Hardware)
		l.Result.Wipe, err = judgeWiped(e.name, m, same)
		if err != nil && !erasedLater {
			return err
		}
		if l.Result.Wipe == api.WipeUnconfirmed {
			r.Warn("the machine at the address of %s is in maintenance mode, but nothing proves that it is the same hardware with empty disks, so its wipe is not confirmed", e.name)
		}
	case !l.options.AllowDead:
		return api.Errorf(api.MachineUnreachable, "%s cannot be drained or wiped: %s", e.name, m.Describe()).
			WithHint("bring it back; or make sure that it is powered off, and set allow_dead")
	default:
		l.Result.Wipe = api.WipeSkipped
		if !erasedLater {
			r.Warn("the disk of %s is not wiped: it still holds the cluster's secrets, and the machine may come back as a node if it is powered on", e.name)
		}
	}
	return nil
}

// link gives a leaver its Node and its etcd member, or says why it cannot.
func (c *Cluster) link(l *Leaver, e *entry) (err error) {
	m := &l.target.Machine
	if !l.alive() {
		m.Nodename, m.Addresses = e.name, e.addresses
		for _, peer := range c.Peers {
			if peer.Nodename == e.name {
				m.Addresses = slices.Concat(m.Addresses, peer.Addresses)
			}
		}
	}
	node := cmp.Or(e.node, &kube.Node{Name: l.Result.Name, MachineID: m.MachineID})
	l.kube = kubenode.New(kube.Target{Node: *node, Via: l.target.Via}, &l.Result.Evicted)
	member, err := c.Etcd.MemberOf(*m)
	switch worker := l.alive() && !m.ControlPlane; {
	case worker && member != nil:
		// The name would mean two things: a control plane's member, and the worker that its machine has become.
		return api.Errorf(api.IdentityMismatch, "%s is a worker, but etcd still lists %s at its address", m.Name(), member).
			WithHint("remove that member with `talosctl etcd remove-member %s`; run this again only if the worker is to go too", member.ID)
	case worker:
		return nil
	case member != nil && !l.alive() && member.MachineID != "":
		return api.Errorf(api.MachineNotDead, "%s is not dead: its etcd member answers at %s", e.name, member.Addresses[0])
	}
	l.member = member
	return err
}
