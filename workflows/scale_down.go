package workflows

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/workflows/run"
)

// ScaleDown removes nodes from Talos, etcd and Kubernetes.
var ScaleDown = run.Define(run.Spec[*api.ScaleDownInput, api.ClusterOutput]{
	Systems: clusterSystems,
	Timeout: time.Hour,
	New: func(in *api.ScaleDownInput, out *api.ClusterOutput) run.Operation {
		return &scaleDown{in: in, out: out}
	},
})

// defaultWorkersAtOnce is in no history, yet decides the order of its events: another value needs a new run.Edition.
const defaultWorkersAtOnce = 3

type scaleDown struct {
	in  *api.ScaleDownInput
	out *api.ClusterOutput
	// unlocked is true when the cluster did not answer in time for the names to be resolved and locked.
	unlocked bool
	// warned is true when the plan has said that etcd will tolerate no failure.
	warned bool
	// erasedLater is true when the same run goes on to erase the disks by other means.
	erasedLater bool
	// stores are those, of Longhorn and Rook, that the cluster uses.
	stores []string
}

// resolve finds the named nodes. One that the cluster does not list gets a bare entry: it may be half removed.
func (s *scaleDown) resolve(v *clusterView) ([]*rosterEntry, error) {
	var entries []*rosterEntry
	for _, asked := range s.in.Nodes {
		entry, err := v.find(asked)
		if err != nil {
			return nil, err
		}
		if entry == nil {
			if entry = (&rosterEntry{name: reach.Canonical(asked)}); reach.IsAddress(asked) {
				entry.addresses = []string{entry.name}
			}
		}
		if !slices.ContainsFunc(entries, func(e *rosterEntry) bool { return e.name == entry.name }) {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b *rosterEntry) int { return cmp.Compare(a.name, b.name) })
	return entries, nil
}

func (s *scaleDown) Locks(r *run.Run) ([]run.Lock, error) {
	// Plan judges a cluster that does not answer.
	v, err := surveyCluster(r, talos.SurveyRequest{})
	if err != nil {
		return nil, err
	}
	if s.unlocked = v.Name == ""; !s.unlocked && v.trouble() != nil {
		return nil, v.trouble()
	}
	entries, err := s.resolve(v)
	var locks []run.Lock
	for _, e := range entries {
		locks = append(locks, clusterNodeLocks(e.name, e.address())...)
	}
	return locks, err
}

func (s *scaleDown) Plan(r *run.Run) ([]run.Step, error) {
	v, err := surveyCluster(r, talos.SurveyRequest{Probe: true})
	if err != nil {
		return nil, err
	}
	*s.out = api.ClusterOutput{Cluster: v.Name}
	if v.Name == "" || s.unlocked {
		return nil, s.requireWiped(r, v)
	}
	if err := v.trouble(); err != nil {
		return nil, err
	}
	leavers, err := s.findLeavers(r, v)
	if err != nil || len(leavers) == 0 {
		return nil, err
	}
	if err := s.checkEtcd(r, v, leavers); err != nil {
		return nil, err
	}
	if err := s.checkLosses(r, leavers); err != nil {
		return nil, err
	}

	// All are cordoned first, so that no evicted pod lands on a node that is next.
	var cordons, ailing, workers, controlPlanes []run.Step
	for _, l := range leavers {
		cordons = append(cordons, l.cordon()...)
		switch {
		case l.member != nil && !l.member.Healthy:
			ailing = append(ailing, l.steps()...)
		case l.result.ControlPlane:
			controlPlanes = append(controlPlanes, l.steps()...)
		default:
			workers = append(workers, l.steps()...)
		}
	}
	return slices.Concat(cordons, ailing, run.InParallel(s.lanes(r), workers), controlPlanes), nil
}

// requireWiped judges a request when no cluster answers, as after a destroy. Only maintenance mode then proves that a node is out.
func (s *scaleDown) requireWiped(r *run.Run, v *clusterView) error {
	silence := v.trouble()
	if silence == nil {
		return api.Errorf(api.SystemUnavailable, "the cluster answered only at the second try").WithHint("run this again")
	}
	entries, err := s.resolve(v)
	if err != nil || !s.in.MissingOK || len(v.kube.Nodes) > 0 {
		return silence
	}
	machines, err := inspectEntries(r, entries, planning(r, nil, s.in.ResetOptions))
	if err != nil || slices.ContainsFunc(machines, func(m talos.Machine) bool { return m.State != talos.Maintenance }) {
		return cmp.Or(err, silence)
	}
	for _, m := range machines {
		if _, err := judgeWiped(m.Address, m, false); err != nil {
			return err
		}
		s.out.Nodes = append(s.out.Nodes, &api.ClusterNode{Name: m.Address, Address: m.Address, State: api.ClusterNodeAbsent})
	}
	r.Warn("the machines are in maintenance mode, but no cluster answered, so none was checked for their members and Nodes")
	return nil
}

// findLeavers looks at each named machine, and pins its identities.
func (s *scaleDown) findLeavers(r *run.Run, v *clusterView) ([]*leaver, error) {
	entries, err := s.resolve(v)
	if err != nil {
		return nil, err
	}
	via := v.controlPlanes(entries)
	machines, err := inspectEntries(r, entries, planning(r, via, s.in.ResetOptions))
	if err != nil {
		return nil, err
	}
	if err := v.requireOneCluster(machines); err != nil {
		return nil, err
	}
	var leavers []*leaver
	for i, e := range entries {
		m := machines[i]
		result := &api.ClusterNode{Name: e.name, Address: m.Address, ControlPlane: e.controlPlane || m.ControlPlane, State: api.ClusterNodePending}
		if e.node == nil && !e.member && (m.State != talos.Configured || e.identify(m) != nil) {
			if !s.in.MissingOK {
				return nil, v.errNoNode(e.name)
			}
			result.State = api.ClusterNodeAbsent
			s.out.Nodes = append(s.out.Nodes, result)
			continue
		}
		l := &leaver{scaleDown: s, result: result, target: talos.Target{Machine: m, Via: via, PowerOff: powersOff(m, s.in.ResetOptions)}}
		if err := l.pin(r, v, e); err != nil {
			return nil, err
		}
		leavers, s.out.Nodes = append(leavers, l), append(s.out.Nodes, result)
	}
	return leavers, nil
}

// pin ties a machine, its Node and its etcd member together, or says why it cannot.
func (l *leaver) pin(r *run.Run, v *clusterView, e *rosterEntry) (err error) {
	m := &l.target.Machine
	if err := e.identify(*m); err != nil {
		return err
	}
	switch same, _ := e.hardware().Compare(m.Hardware); {
	case m.State == talos.Configured:
		if err := requireWipeable(r, *m, l.in.ResetOptions); err != nil {
			return err
		}
		if listed, _ := v.find(m.Nodename); e.node == nil && listed != nil && listed.node != nil && listed.name == m.Nodename {
			return api.Errorf(api.IdentityMismatch, "the machine at %s calls itself %s, but Kubernetes has that Node at %s", m.Address, m.Nodename, listed.address()).
				WithHint("if it is that Node, name it %s", m.Nodename)
		}
		l.result.Name = m.Name()
	case m.State == talos.Maintenance:
		if l.result.Wipe, err = judgeWiped(e.name, *m, same); err != nil && !l.erasedLater {
			return err
		}
		if l.result.Wipe == api.WipeUnconfirmed {
			r.Warn("the machine at the address of %s is in maintenance mode, but nothing proves that it is the same hardware with empty disks, so its wipe is not confirmed", e.name)
		}
	case !l.in.AllowDead:
		return api.Errorf(api.MachineUnreachable, "%s cannot be drained or wiped: %s", e.name, m.Describe()).
			WithHint("bring it back; or make sure that it is powered off, and set allow_dead")
	case l.erasedLater:
		l.result.Wipe = api.WipeSkipped
	default:
		l.result.Wipe = api.WipeSkipped
		r.Warn("the disk of %s is not wiped: it still holds the cluster's secrets, and the machine may come back as a node if it is powered on", e.name)
	}
	if m.State != talos.Configured {
		m.Nodename, m.Addresses = e.name, e.addresses
		for _, peer := range v.Peers {
			if peer.Nodename == e.name {
				m.Addresses = slices.Concat(m.Addresses, peer.Addresses)
			}
		}
	}
	l.node = kube.Target{Node: kube.Node{Name: l.result.Name, MachineID: m.MachineID}, Via: l.target.Via}
	if e.node != nil {
		l.node.Node = *e.node
	}
	if m.State == talos.Configured && !m.ControlPlane {
		// The name would mean two things: a control plane's member, and the worker that its machine has become.
		if stale, _ := v.Etcd.MemberOf(*m); stale != nil {
			return api.Errorf(api.IdentityMismatch, "%s is a worker, but etcd still lists %s at its address", m.Name(), stale).
				WithHint("remove that member with `talosctl etcd remove-member %s`; run this again only if the worker is to go too", stale.ID)
		}
		return nil
	}
	if l.member, err = v.Etcd.MemberOf(*m); l.member != nil && m.State != talos.Configured && l.member.MachineID != "" {
		return api.Errorf(api.MachineNotDead, "%s is not dead: its etcd member answers at %s", e.name, l.member.Addresses[0])
	}
	return err
}

// checkEtcd judges the whole request, so that none of it starts if its end is forbidden.
func (s *scaleDown) checkEtcd(r *run.Run, v *clusterView, leavers []*leaver) error {
	var ids []string
	for _, l := range leavers {
		if l.member != nil {
			ids = append(ids, l.member.ID)
		}
	}
	rest, err := v.Etcd.Remove(ids...)
	switch s.warned = rest.NoToleranceWarning() != ""; {
	case err != nil || len(ids) == 0:
		return err
	case !v.CanSnapshot:
		return talos.ErrNoSnapshotDir
	case s.warned:
		r.Warn("%s", rest.NoToleranceWarning())
	}
	return nil
}

// volumeConsent is that of a plan. A run of the first edition has none, and goes by allow_local_data.
func volumeConsent(r *run.Run, allowed bool) *kube.VolumeConsent {
	if !r.Since(run.SecondEdition) {
		return nil
	}
	return &kube.VolumeConsent{Any: allowed}
}

// checkLosses refuses what the request does not allow, and binds each node to the volumes that it has now.
func (s *scaleDown) checkLosses(r *run.Run, leavers []*leaver) error {
	consent := kube.Consent{UnmanagedPods: s.in.AllowUnmanagedPods, LocalData: s.in.AllowLocalData, Volumes: volumeConsent(r, s.in.AllowVolumeLoss)}
	request := kube.RemovalRequest{Consent: consent, Via: leavers[0].target.Via}
	var checked []*leaver
	for _, l := range leavers {
		request.Leaving = append(request.Leaving, l.node.Name)
		// A wiped machine has nothing left to lose.
		if l.target.State != talos.Maintenance {
			request.Nodes, checked = append(request.Nodes, l.node.Name), append(checked, l)
		}
	}
	all, err := run.Do(r, kube.CheckRemoval, request)
	s.stores = nil
	for i, losses := range all {
		l := checked[i]
		if lost := slices.Concat(losses.UnmanagedPods, losses.LocalData); len(lost) > 0 {
			r.Warn("lost for good with %s: %s", l.node.Name, strings.Join(lost, ", "))
		}
		if l.consent, s.stores = consent, losses.Stores; consent.Volumes != nil {
			l.consent.Volumes = &kube.VolumeConsent{Planned: true}
		}
		for _, volume := range losses.Volumes {
			l.consent.Volumes.Names = append(l.consent.Volumes.Names, volume.Name)
			l.lost.Add("lost for good", volume.String())
		}
	}
	return err
}

// lanes is how many workers go at once.
func (s *scaleDown) lanes(r *run.Run) int {
	if len(s.stores) == 0 {
		return cmp.Or(s.in.Parallel, defaultWorkersAtOnce)
	}
	if s.in.Parallel > 1 {
		r.Warn("the nodes go one at a time, since they may hold copies of one volume of %s", strings.Join(s.stores, " or "))
	}
	return 1
}
