package workflows

import (
	"cmp"
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Destroy wipes every machine of a cluster. Once planned, it needs neither Kubernetes nor etcd.
var Destroy = run.Define(run.Spec[*api.DestroyInput, api.ClusterOutput]{
	Systems: clusterSystems,
	Timeout: time.Hour,
	New:     func(in *api.DestroyInput, out *api.ClusterOutput) run.Operation { return &destroy{in: in, out: out} },
})

const (
	// defaultWipesAtOnce is in no history, yet decides the order of its events: another value needs a new run.Edition.
	defaultWipesAtOnce = 10
	// maxDestroyed keeps the run's history well within Temporal's limits. A lower value needs a new run.Edition too.
	maxDestroyed = 300
)

type destroy struct {
	in  *api.DestroyInput
	out *api.ClusterOutput
}

// survey lists every machine that anything still knows of, those of the input included.
func (d *destroy) survey(r *run.Run) (*clusterView, error) {
	var given []string
	for _, address := range d.in.Nodes {
		given = append(given, reach.Canonical(address))
	}
	v, err := surveyCluster(r, talos.SurveyRequest{Via: given})
	switch {
	case err != nil:
		return nil, err
	case v.Name != "" && v.Name != d.in.Confirm:
		return nil, api.Errorf(api.ClusterMismatch, "confirm says %q, but the talosconfig leads to cluster %q", d.in.Confirm, v.Name).
			WithHint("check that TALOSCONFIG is for the cluster that you mean to destroy")
	case len(v.roster) > maxDestroyed:
		return nil, api.Errorf(api.RequestRejected, "the cluster has %d nodes, but one run destroys at most %d", len(v.roster), maxDestroyed).
			WithHint("remove workers with `slipway cluster scale-down` first")
	}
	for _, address := range given {
		if !slices.ContainsFunc(v.roster, func(e *rosterEntry) bool { return slices.Contains(e.addresses, address) }) {
			v.roster = append(v.roster, &rosterEntry{name: address, addresses: []string{address}})
		}
	}
	return v, nil
}

func (d *destroy) Locks(r *run.Run) ([]run.Lock, error) {
	v, err := d.survey(r)
	if err != nil {
		return nil, err
	}
	return append([]run.Lock{etcdLock}, d.nodeLocks(r, v)...), nil
}

// nodeLocks covers every machine that the survey leads to.
func (d *destroy) nodeLocks(r *run.Run, v *clusterView) (locks []run.Lock) {
	for _, e := range v.roster {
		locks = append(locks, clusterNodeLocks("", e.address())...)
	}
	for _, listed := range v.Listed {
		if reach.IsAddress(listed) && r.Since(run.SecondEdition) {
			locks = append(locks, clusterNodeLocks("", listed)...)
		}
	}
	return locks
}

func (d *destroy) Plan(r *run.Run) ([]run.Step, error) {
	v, err := d.survey(r)
	if err != nil {
		return nil, err
	}
	if err := r.RequireLocked(d.nodeLocks(r, v)...); err != nil {
		return nil, err
	}
	*d.out = api.ClusterOutput{Cluster: d.in.Confirm}
	// The talosconfig's endpoints come last: most are other names for machines of the roster.
	entries := slices.Clone(v.roster)
	for _, listed := range v.Listed {
		entries = append(entries, &rosterEntry{name: listed, addresses: []string{listed}})
	}
	machines, err := inspectEntries(r, entries, planning(r, v.controlPlanes(nil), d.in.ResetOptions))
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(machines, func(m talos.Machine) bool { return m.State == talos.Configured }) {
		return nil, d.alreadyGone(r, v, machines)
	}
	if v.Name == "" {
		return nil, v.Trouble
	}
	if v.Trouble == nil && v.kube.Trouble != nil && v.kube.Trouble.Type == api.PermissionDenied {
		// Kubernetes is there, and may be all that knows the workers. Without etcd it can turn a good token away.
		return nil, v.kube.Trouble
	}
	if len(v.kube.Nodes)+len(v.Peers)+len(d.in.Nodes) == 0 && !d.in.AllowDead && r.Since(run.SecondEdition) {
		return nil, api.Errorf(api.SystemUnavailable, "neither Kubernetes nor discovery lists the cluster's machines, so its workers would be left unwiped").
			WithHint("give the machines' addresses in `nodes`, or set allow_dead to leave any that are not found")
	}
	if v.Trouble == nil && v.kube.Trouble != nil && len(d.in.Nodes) == 0 && !d.in.AllowDead && r.Since(run.SecondEdition) {
		// With etcd at work, Kubernetes is likelier out of reach than gone, and discovery forgets a machine that is off.
		return nil, api.Errorf(api.SystemUnavailable, "Kubernetes may know machines that would be left unwiped, but %s", v.kube.Trouble.Message).
			WithHint("bring it back; or give the machines' addresses in `nodes`, or set allow_dead to leave any that are not found")
	}
	if len(v.kube.Nodes) == 0 {
		// Without Nodes there is nothing to compare, and nothing is taken from Kubernetes.
		r.Warn("Kubernetes listed no Nodes, so only what etcd, discovery, the talosconfig and `nodes` name is wiped")
	} else if err := v.requireOneCluster(machines); err != nil {
		return nil, err
	}

	var targets []talos.Machine
	for i, m := range machines {
		switch wipe, err := d.sort(r, v, entries[i], m, i < len(v.roster)); {
		case err != nil:
			return nil, err
		case wipe && !slices.ContainsFunc(targets, func(t talos.Machine) bool { return t.NodeID == m.NodeID }):
			targets = append(targets, m)
		}
	}
	return d.steps(r, v, targets), nil
}

// alreadyGone judges a cluster of which no machine is configured. Only a machine in maintenance mode proves anything.
func (d *destroy) alreadyGone(r *run.Run, v *clusterView, machines []talos.Machine) error {
	others := slices.DeleteFunc(slices.Clone(machines), func(m talos.Machine) bool { return m.State == talos.Maintenance })
	for _, m := range machines {
		if _, err := d.judgeWiped(r, m.Address, m, false); err != nil {
			return err
		}
	}
	switch {
	case len(others) == len(machines) || len(others) > 0 && !d.in.AllowDead:
		return api.Errorf(api.MachineUnreachable, "no machine answers as a node of cluster %s, and not all are wiped: %s", d.in.Confirm, others[0].Describe()).
			WithHint("check the talosconfig's endpoints, or give the machines' addresses in `nodes`")
	case !d.in.MissingOK:
		return api.Errorf(api.NotFound, "there is no cluster %s: its endpoints are in maintenance mode", cmp.Or(v.Name, d.in.Confirm)).
			WithHint("if it is already destroyed and that is fine, set missing_ok; if workers remain, give their addresses in `nodes`")
	}
	for _, m := range others {
		r.Warn("not known to be wiped: %s", m.Describe())
	}
	r.Warn("no cluster is left to list its machines, so only the talosconfig's addresses and `nodes` were looked at; if workers remain, give their addresses in `nodes`")
	return nil
}

// sort says whether a machine is to be wiped. A known node that cannot be needs allow_dead.
func (d *destroy) sort(r *run.Run, v *clusterView, e *rosterEntry, m talos.Machine, known bool) (wipe bool, err error) {
	result := &api.ClusterNode{Name: e.name, Address: m.Address, ControlPlane: e.controlPlane, State: api.ClusterNodeAbsent}
	mismatch := e.identify(m)
	switch same, _ := e.hardware().Compare(m.Hardware); {
	case m.State == talos.Configured && m.ClusterID != v.ID:
		return false, api.Errorf(api.ClusterMismatch, "%s at %s has the CA of cluster %s, but another cluster's ID", m.Name(), m.Address, v.Name)
	case m.State == talos.Configured && mismatch == nil:
		return true, requireWipeable(r, m, d.in.ResetOptions)
	case !known:
		if m.State != talos.Maintenance {
			r.Warn("the talosconfig names a machine that is not wiped: %s", m.Describe())
		}
		_, err = d.judgeWiped(r, e.name, m, false)
		return false, err
	case m.State == talos.Maintenance && mismatch == nil:
		if result.Wipe, err = d.judgeWiped(r, e.name, m, same); err != nil {
			return false, err
		}
	case !d.in.AllowDead && mismatch != nil:
		return false, api.AsError(mismatch).WithHint("find %s; or set allow_dead to leave it, and whatever has its address, unwiped", e.name)
	case !d.in.AllowDead:
		return false, api.Errorf(api.MachineUnreachable, "%s cannot be wiped: %s", e.name, m.Describe()).WithHint("bring it back, or set allow_dead to leave it unwiped")
	default:
		result.Wipe = api.WipeSkipped
		r.Warn("the disk of %s is not wiped, and still holds the cluster's secrets", e.name)
	}
	d.out.Nodes = append(d.out.Nodes, result)
	return false, nil
}

// judgeWiped lets allow_dead leave the data on a machine in maintenance mode.
func (d *destroy) judgeWiped(r *run.Run, name string, m talos.Machine, same bool) (api.Wipe, error) {
	wipe, err := judgeWiped(name, m, same)
	if err != nil && d.in.AllowDead {
		r.Warn("%v", err)
		return wipe, nil
	}
	return wipe, err
}

// steps puts workers first: one that rebooted with no control plane left would have no API to be reset through.
func (d *destroy) steps(r *run.Run, v *clusterView, targets []talos.Machine) []run.Step {
	var workers, controlPlanes []run.Step
	var sources, outlasting []string
	for _, m := range targets {
		if m.ControlPlane {
			outlasting = append(outlasting, m.Address)
		}
	}
	for _, m := range targets {
		result := &api.ClusterNode{Name: m.Name(), Address: m.Address, ControlPlane: m.ControlPlane, State: api.ClusterNodePending}
		d.out.Nodes = append(d.out.Nodes, result)
		wipe := &talosWipe{target: talos.Target{Machine: m, PowerOff: powersOff(m, d.in.ResetOptions)}, result: result, limit: d.in.WipeTimeout}
		if !m.ControlPlane {
			wipe.target.Via = outlasting
		}
		steps := run.InUnit(m.NodeID, markRemoved(result, wipe.steps(nil)))
		if !m.ControlPlane {
			workers = append(workers, steps...)
			continue
		}
		if controlPlanes = append(controlPlanes, steps...); m.EtcdService == "Running" {
			sources = append(sources, m.Address)
		}
	}
	var snapshot []run.Step
	switch {
	case !v.CanSnapshot:
		r.Warn("no etcd snapshot is saved: %v", talos.ErrNoSnapshotDir)
	case len(sources) == 0:
		r.Warn("no etcd snapshot is saved: no machine runs etcd")
	default:
		snapshot = append(snapshot, d.snapshot(sources))
	}
	return slices.Concat(snapshot, run.InParallel(cmp.Or(d.in.Parallel, defaultWipesAtOnce), workers), controlPlanes)
}

func (d *destroy) snapshot(sources []string) run.Step {
	return run.Step{Name: "snapshot", Summary: "Save an etcd snapshot, if etcd gives one", Do: func(r *run.Run) error {
		err := saveSnapshot(r, d.out, talos.SnapshotRequest{Label: d.in.Confirm + "-before-destroy", Via: sources, Stale: true})
		if api.IsType(err, api.SnapshotFailed) {
			r.Warn("%v", err)
			return nil
		}
		return err
	}}
}
