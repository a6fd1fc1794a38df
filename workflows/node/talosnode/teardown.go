package talosnode

import (
	"cmp"
	"slices"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/workflows/run"
)

// maxDestroyed keeps the run's history well within Temporal's limits. A lower value needs a new run.Edition.
const maxDestroyed = 300

// Teardown builds the steps that wipe every machine of a cluster. Once planned, they need neither Kubernetes nor etcd.
type Teardown struct {
	cluster *Cluster
	in      *api.DestroyInput
	out     *api.ClusterOutput
	targets []talos.Machine
}

// SurveyForTeardown lists every machine that anything still knows of, those of the input included.
func SurveyForTeardown(r *run.Run, in *api.DestroyInput) (*Teardown, error) {
	var given []string
	for _, address := range in.Nodes {
		given = append(given, reach.Canonical(address))
	}
	c, err := Survey(r, talos.SurveyRequest{Via: given})
	switch {
	case err != nil:
		return nil, err
	case c.Name != "" && c.Name != in.Confirm:
		return nil, api.Errorf(api.ClusterMismatch, "confirm says %q, but the talosconfig leads to cluster %q", in.Confirm, c.Name).
			WithHint("check that TALOSCONFIG is for the cluster that you mean to destroy")
	case len(c.roster) > maxDestroyed:
		return nil, api.Errorf(api.RequestRejected, "the cluster has %d nodes, but one run destroys at most %d", len(c.roster), maxDestroyed).
			WithHint("remove workers with `slipway cluster scale-down` first")
	}
	for _, address := range given {
		if !slices.ContainsFunc(c.roster, func(e *entry) bool { return slices.Contains(e.addresses, address) }) {
			c.roster = append(c.roster, &entry{name: address, addresses: []string{address}})
		}
	}
	return &Teardown{cluster: c, in: in}, nil
}

// Locks covers every machine that the survey leads to.
func (t *Teardown) Locks(r *run.Run) (locks []run.Lock) {
	for _, e := range t.cluster.roster {
		locks = append(locks, nodeLocks("", e.address())...)
	}
	for _, listed := range t.cluster.Listed {
		if reach.IsAddress(listed) && r.Since(run.SecondEdition) {
			locks = append(locks, nodeLocks("", listed)...)
		}
	}
	return locks
}

// Plan looks at each machine. It reports false if the cluster is gone already.
func (t *Teardown) Plan(r *run.Run, out *api.ClusterOutput) (exists bool, err error) {
	c := t.cluster
	t.out, *out = out, api.ClusterOutput{Cluster: t.in.Confirm}
	// The talosconfig's endpoints come last: most are other names for machines of the roster.
	entries := slices.Clone(c.roster)
	for _, listed := range c.Listed {
		entries = append(entries, &entry{name: listed, addresses: []string{listed}})
	}
	machines, err := inspect(r, entries, forPlan(r, c.controlPlanes(nil), t.in.ResetOptions))
	if err != nil {
		return false, err
	}
	if !slices.ContainsFunc(machines, func(m talos.Machine) bool { return m.State == talos.Configured }) {
		return false, t.alreadyGone(r, machines)
	}
	if err := t.requireWholeList(r); err != nil {
		return false, err
	}
	if len(c.kube.Nodes) == 0 {
		// Without Nodes there is nothing to compare, and nothing is taken from Kubernetes.
		r.Warn("Kubernetes listed no Nodes, so only what etcd, discovery, the talosconfig and `nodes` name is wiped")
	} else if err := c.requireOneCluster(machines); err != nil {
		return false, err
	}
	for i, m := range machines {
		wiped, err := t.isToBeWiped(r, entries[i], m, i < len(c.roster))
		if err != nil {
			return false, err
		}
		if wiped && !slices.ContainsFunc(t.targets, func(other talos.Machine) bool { return other.NodeID == m.NodeID }) {
			t.targets = append(t.targets, m)
		}
	}
	return true, nil
}

// requireWholeList refuses a survey that may have missed machines.
func (t *Teardown) requireWholeList(r *run.Run) error {
	c := t.cluster
	onlyKubeSilent := c.Trouble == nil && c.kube.Trouble != nil
	switch {
	case c.Name == "":
		return c.Trouble
	case onlyKubeSilent && c.kube.Trouble.Type == api.PermissionDenied:
		// Kubernetes is there, and may be all that knows the workers. Without etcd it can turn a good token away.
		return c.kube.Trouble
	case len(t.in.Nodes) > 0 || t.in.AllowDead || !r.Since(run.SecondEdition):
		return nil
	case len(c.kube.Nodes)+len(c.Peers) == 0:
		return api.Errorf(api.SystemUnavailable, "neither Kubernetes nor discovery lists the cluster's machines, so its workers would be left unwiped").
			WithHint("give the machines' addresses in `nodes`, or set allow_dead to leave any that are not found")
	case onlyKubeSilent:
		// With etcd at work, Kubernetes is likelier out of reach than gone, and discovery forgets a machine that is off.
		return api.Errorf(api.SystemUnavailable, "Kubernetes may know machines that would be left unwiped, but %s", c.kube.Trouble.Message).
			WithHint("bring it back; or give the machines' addresses in `nodes`, or set allow_dead to leave any that are not found")
	default:
		return nil
	}
}

// alreadyGone judges a cluster of which no machine is configured. Only a machine in maintenance mode proves anything.
func (t *Teardown) alreadyGone(r *run.Run, machines []talos.Machine) error {
	others := slices.DeleteFunc(slices.Clone(machines), func(m talos.Machine) bool { return m.State == talos.Maintenance })
	for _, m := range machines {
		if _, err := t.judgeWiped(r, m.Address, m, false); err != nil {
			return err
		}
	}
	switch {
	case len(others) == len(machines) || len(others) > 0 && !t.in.AllowDead:
		return api.Errorf(api.MachineUnreachable, "no machine answers as a node of cluster %s, and not all are wiped: %s", t.in.Confirm, others[0].Describe()).
			WithHint("check the talosconfig's endpoints, or give the machines' addresses in `nodes`")
	case !t.in.MissingOK:
		return api.Errorf(api.NotFound, "there is no cluster %s: its endpoints are in maintenance mode", cmp.Or(t.cluster.Name, t.in.Confirm)).
			WithHint("if it is already destroyed and that is fine, set missing_ok; if workers remain, give their addresses in `nodes`")
	}
	for _, m := range others {
		r.Warn("not known to be wiped: %s", m.Describe())
	}
	r.Warn("no cluster is left to list its machines, so only the talosconfig's addresses and `nodes` were looked at; if workers remain, give their addresses in `nodes`")
	return nil
}

// isToBeWiped sorts out one machine. A node of the roster that cannot be wiped needs allow_dead.
func (t *Teardown) isToBeWiped(r *run.Run, e *entry, m talos.Machine, inRoster bool) (_ bool, err error) {
	if err := t.cluster.requireOwn(m); err != nil {
		return false, err
	}
	result := &api.ClusterNode{Name: e.name, Address: m.Address, ControlPlane: e.controlPlane, State: api.ClusterNodeAbsent}
	mismatch := e.identify(m)
	switch {
	case m.State == talos.Configured && mismatch == nil:
		return true, requireWipeable(r, m, t.in.ResetOptions)
	case !inRoster:
		if m.State != talos.Maintenance {
			r.Warn("the talosconfig names a machine that is not wiped: %s", m.Describe())
		}
		_, err = t.judgeWiped(r, e.name, m, false)
		return false, err
	case m.State == talos.Maintenance && mismatch == nil:
		same, _ := e.hardware().Compare(m.Hardware)
		if result.Wipe, err = t.judgeWiped(r, e.name, m, same); err != nil {
			return false, err
		}
	case !t.in.AllowDead && mismatch != nil:
		return false, api.AsError(mismatch).WithHint("find %s; or set allow_dead to leave it, and whatever has its address, unwiped", e.name)
	case !t.in.AllowDead:
		return false, api.Errorf(api.MachineUnreachable, "%s cannot be wiped: %s", e.name, m.Describe()).
			WithHint("bring it back, or set allow_dead to leave it unwiped")
	default:
		result.Wipe = api.WipeSkipped
		r.Warn("the disk of %s is not wiped, and still holds the cluster's secrets", e.name)
	}
	t.out.Nodes = append(t.out.Nodes, result)
	return false, nil
}

// judgeWiped lets allow_dead leave the data on a machine in maintenance mode.
func (t *Teardown) judgeWiped(r *run.Run, name string, m talos.Machine, same bool) (api.Wipe, error) {
	state, err := judgeWiped(name, m, same)
	if err != nil && t.in.AllowDead {
		r.Warn("%v", err)
		return state, nil
	}
	return state, err
}

// Wipes returns the steps of each machine, as a unit.
func (t *Teardown) Wipes() (workers, controlPlanes []run.Step) {
	via := t.addresses(func(m talos.Machine) bool { return m.ControlPlane })
	for _, m := range t.targets {
		result := &api.ClusterNode{Name: m.Name(), Address: m.Address, ControlPlane: m.ControlPlane, State: api.ClusterNodePending}
		t.out.Nodes = append(t.out.Nodes, result)
		w := &wipe{target: talos.Target{Machine: m, PowerOff: powersOff(m, t.in.ResetOptions)}, result: result, limit: t.in.WipeTimeout}
		steps := run.InUnit(m.NodeID, markRemoved(result, w.steps(nil)))
		if m.ControlPlane {
			controlPlanes = append(controlPlanes, steps...)
		} else {
			w.target.Via, workers = via, append(workers, steps...)
		}
	}
	return workers, controlPlanes
}

func (t *Teardown) addresses(of func(talos.Machine) bool) (addresses []string) {
	for _, m := range t.targets {
		if of(m) {
			addresses = append(addresses, m.Address)
		}
	}
	return addresses
}

// Snapshot saves etcd if it can. A cluster may be destroyed because its etcd is past saving.
func (t *Teardown) Snapshot(r *run.Run) []run.Step {
	sources := t.addresses(func(m talos.Machine) bool { return m.ControlPlane && m.EtcdService == "Running" })
	switch {
	case !t.cluster.CanSnapshot:
		r.Warn("no etcd snapshot is saved: %v", talos.ErrNoSnapshotDir)
		return nil
	case len(sources) == 0:
		r.Warn("no etcd snapshot is saved: no machine runs etcd")
		return nil
	}
	return []run.Step{{Name: "snapshot", Summary: "Save an etcd snapshot, if etcd gives one", Do: func(r *run.Run) error {
		err := saveSnapshot(r, t.out, talos.SnapshotRequest{Label: t.in.Confirm + "-before-destroy", Via: sources, Stale: true})
		if api.IsType(err, api.SnapshotFailed) {
			r.Warn("%v", err)
			return nil
		}
		return err
	}}}
}
