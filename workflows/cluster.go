package workflows

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

var clusterSystems = []string{talos.System, kube.System}

// etcdLock makes changes to etcd's membership one at a time for the cluster.
var etcdLock = run.Lock{System: talos.System, Kind: "etcd", Name: "membership"}

// clusterNodeLocks names a node both ways: a joiner is known by its address, and a ghost by its name.
func clusterNodeLocks(name, address string) []run.Lock {
	return slices.DeleteFunc([]run.Lock{
		{System: talos.System, Kind: "node", Name: name}, {System: talos.System, Kind: "address", Name: address},
	}, func(l run.Lock) bool { return l.Name == "" })
}

// clusterView is what Talos and Kubernetes say of one cluster.
type clusterView struct {
	talos.Cluster
	kube kube.Cluster
	// roster has an entry for each node that Kubernetes, etcd or discovery knows, by name.
	roster []*rosterEntry
}

// unstartedPrefix names the entry of an etcd member that never started, and so has no name.
const unstartedPrefix = "member-"

type rosterEntry struct {
	name      string
	addresses []string
	// discovered are the addresses that discovery has for it, which a kubelet may not report.
	discovered []string
	// node is nil if Kubernetes has none, and member says whether etcd has one of this name.
	node                 *kube.Node
	member, controlPlane bool
}

func (e *rosterEntry) address() string {
	if len(e.addresses) == 0 {
		return ""
	}
	return e.addresses[0]
}

// candidates lists every address at which it may answer.
func (e *rosterEntry) candidates() []string {
	return slices.Concat(e.addresses, slices.DeleteFunc(slices.Clone(e.discovered), func(a string) bool { return slices.Contains(e.addresses, a) }))
}

// surveyCluster asks both systems, each through the other's control planes if
// its own endpoints are gone. Either may come back with Trouble.
func surveyCluster(r *run.Run, request talos.SurveyRequest) (*clusterView, error) {
	v := &clusterView{}
	var err error
	if v.Cluster, err = run.Do(r, talos.Survey, request); err != nil {
		return nil, err
	}
	v.listNodes()
	if v.Trouble != nil && v.Trouble.Type == api.QuorumLost && len(v.Peers) > 0 {
		// Without etcd, Kubernetes would take a minute to say nothing.
		v.kube.Trouble = v.Trouble
		return v, nil
	}
	if v.kube, err = run.Do(r, kube.Survey, v.controlPlanes(nil)); err != nil {
		return nil, err
	}
	v.dropSharedUUIDs(r)
	v.listNodes()
	if v.Trouble != nil {
		request.Via = slices.Concat(request.Via, v.controlPlanes(nil), v.Listed)
		v.Cluster, err = run.Do(r, talos.Survey, request)
		v.listNodes()
	}
	return v, err
}

// requireCluster is surveyCluster for a run that needs both systems to answer.
func requireCluster(r *run.Run, request talos.SurveyRequest) (*clusterView, error) {
	v, err := surveyCluster(r, request)
	if err != nil {
		return nil, err
	}
	return v, v.trouble()
}

// trouble says why either system did not answer, if one did not.
func (v *clusterView) trouble() error {
	if trouble := cmp.Or(v.Trouble, v.kube.Trouble); trouble != nil {
		return trouble
	}
	return nil
}

// dropSharedUUIDs forgets a hardware UUID that several Nodes report, since it tells none from another.
func (v *clusterView) dropSharedUUIDs(r *run.Run) {
	count := map[string]int{}
	for _, node := range v.kube.Nodes {
		count[strings.ToLower(node.SystemUUID)]++
	}
	for i, node := range v.kube.Nodes {
		if count[strings.ToLower(node.SystemUUID)] > 1 && r.Since(run.SecondEdition) {
			v.kube.Nodes[i].SystemUUID = ""
		}
	}
}

func (v *clusterView) listNodes() {
	v.roster = nil
	for i, node := range v.kube.Nodes {
		v.roster = append(v.roster, &rosterEntry{name: node.Name, addresses: node.Addresses, node: &v.kube.Nodes[i], controlPlane: node.ControlPlane})
	}
	// Each source adds only what those before it lack, since a later one's addresses are less surely the machine's own.
	add := func(name string, addresses []string, is func(*rosterEntry) bool) *rosterEntry {
		i := slices.IndexFunc(v.roster, is)
		if i < 0 {
			i, v.roster = len(v.roster), append(v.roster, &rosterEntry{name: name})
		}
		if len(v.roster[i].addresses) == 0 {
			v.roster[i].addresses = addresses
		}
		return v.roster[i]
	}
	for _, m := range v.Etcd.Members {
		entry := add(cmp.Or(talos.Nodename(m.Name), unstartedPrefix+m.ID), m.Addresses, func(e *rosterEntry) bool {
			return talos.SameName(e.name, m.Name) || m.Name == "" && slices.Contains(m.Addresses, e.address())
		})
		entry.member, entry.controlPlane = true, true
	}
	for _, peer := range v.Peers {
		entry := add(peer.Nodename, peer.Addresses, func(e *rosterEntry) bool {
			return e.name == peer.Nodename || e.node == nil && talos.SameName(e.name, peer.Nodename)
		})
		entry.controlPlane, entry.discovered = entry.controlPlane || peer.ControlPlane, peer.Addresses
	}
	slices.SortFunc(v.roster, func(a, b *rosterEntry) int { return cmp.Compare(a.name, b.name) })
}

// controlPlanes lists their addresses, with those that are leaving last.
func (v *clusterView) controlPlanes(leaving []*rosterEntry) []string {
	var staying, going []string
	for _, e := range v.roster {
		switch {
		case !e.controlPlane || e.address() == "":
		case slices.Contains(leaving, e):
			going = append(going, e.candidates()...)
		default:
			staying = append(staying, e.candidates()...)
		}
	}
	return append(staying, going...)
}

// find resolves a name or an address. It returns nil for one that the cluster does not know.
func (v *clusterView) find(asked string) (*rosterEntry, error) {
	asked = reach.Canonical(asked)
	for _, is := range []func(*rosterEntry) bool{
		func(e *rosterEntry) bool { return e.name == asked },
		// Discovery comes after, as it keeps an address's last owner for half an hour.
		func(e *rosterEntry) bool { return (e.node != nil || e.member) && slices.Contains(e.addresses, asked) },
		func(e *rosterEntry) bool { return slices.Contains(e.addresses, asked) },
		func(e *rosterEntry) bool { return e.name == talos.Nodename(asked) },
	} {
		switch found := slices.DeleteFunc(slices.Clone(v.roster), func(e *rosterEntry) bool { return !is(e) }); len(found) {
		case 0:
		case 1:
			return found[0], nil
		default:
			return nil, api.Errorf(api.IdentityMismatch, "%s could mean %s or %s", asked, found[0].name, found[1].name).WithHint("give the node's full name")
		}
	}
	// A name with a domain more or less may be another machine's, so it is neither taken nor called absent.
	if i := slices.IndexFunc(v.roster, func(e *rosterEntry) bool { return talos.SameName(e.name, asked) }); i >= 0 && !reach.IsAddress(asked) {
		return nil, api.Errorf(api.IdentityMismatch, "cluster %s has no node %s, but it has %s", v.Name, asked, v.roster[i].name).
			WithHint("if you mean that node, name it %s", v.roster[i].name)
	}
	return nil, nil
}

func (v *clusterView) errNoNode(asked string) error {
	var names []string
	for _, e := range v.roster {
		if e.node != nil || e.member {
			names = append(names, e.name)
		}
	}
	return api.Errorf(api.NotFound, "cluster %s has no node %s; the nearest names are %s", v.Name, asked, text.Few(text.Nearest(asked, names, 3), 3)).
		WithHint("if it is already removed and that is fine, set missing_ok")
}

// requireOneCluster proves that both configs lead to one cluster: a machine that
// holds a certificate from the talosconfig's CA is one of the kubeconfig's Nodes.
func (v *clusterView) requireOneCluster(machines []talos.Machine) error {
	var ids []string
	for _, m := range v.Etcd.Members {
		ids = append(ids, m.MachineID)
	}
	for _, m := range machines {
		if m.State == talos.Configured && m.ClusterID != v.ID {
			return api.Errorf(api.ClusterMismatch, "%s at %s has the CA of cluster %s, but another cluster's ID", m.Name(), m.Address, v.Name)
		}
		ids = append(ids, m.MachineID)
	}
	if slices.ContainsFunc(v.kube.Nodes, func(n kube.Node) bool { return n.MachineID != "" && slices.Contains(ids, n.MachineID) }) {
		return nil
	}
	return api.Errorf(api.ClusterMismatch, "the talosconfig and the kubeconfig are for different clusters: no control plane of Talos cluster %s is among the kubeconfig's %s",
		v.Name, text.Count(len(v.kube.Nodes), "Node")).WithHint("check TALOSCONFIG and KUBECONFIG, and their current contexts")
}

// identify checks that what answers at a node's address is that node, or its wiped hardware.
func (e *rosterEntry) identify(m talos.Machine) error {
	var same bool
	switch {
	case m.State == talos.Silent:
		return nil
	case m.State == talos.Foreign:
	case m.State == talos.Maintenance:
		alike, known := e.hardware().Compare(m.Hardware)
		same = alike || !known
	case e.node != nil:
		same = e.node.MachineID == m.MachineID
	default:
		same = e.name == m.Address || talos.SameName(e.name, m.Name()) || e.member && strings.HasPrefix(e.name, unstartedPrefix)
	}
	if same {
		return nil
	}
	return api.Errorf(api.IdentityMismatch, "the machine at the address of %s is not the one that the cluster knows by that name: %s", e.name, m.Describe()).
		WithHint("an address or a name has been reused, so slipway touches neither; if the old %s is gone for good, "+
			"remove what is left of it with `talosctl etcd remove-member` and `kubectl delete node`", e.name)
}

func (e *rosterEntry) hardware() talos.Hardware {
	if e.node == nil {
		return talos.Hardware{}
	}
	return talos.Hardware{UUID: e.node.SystemUUID}
}

func inspectEntries(r *run.Run, entries []*rosterEntry, request talos.InspectRequest) ([]talos.Machine, error) {
	for _, e := range entries {
		request.Addresses = append(request.Addresses, e.candidates())
	}
	return run.Do(r, talos.Inspect, request)
}

// planning asks for what a plan judges a machine by. A run of the first edition gets no Setup, and so none of the checks that need it.
func planning(r *run.Run, via []string, options api.ResetOptions) talos.InspectRequest {
	return talos.InspectRequest{Via: via, Setup: r.Since(run.SecondEdition), DataDisks: options.WipeDataDisks}
}

func roleWord(controlPlane bool) string {
	if controlPlane {
		return "control plane"
	}
	return "worker"
}

// clusterRefusals are the errors that an activity returns only before it has sent anything, or for a request that was turned down.
var clusterRefusals = []api.ErrorType{
	api.QuorumLost, api.QuorumAtRisk, api.EtcdAlarm, api.LastControlPlane, api.LeadershipNotMoved, api.IdentityMismatch, api.MachineNotDead,
	api.PermissionDenied, api.RequestRejected, api.ChangedMeanwhile, api.InvalidInput, api.ClusterMismatch, api.SecretUnavailable,
}

func isClusterRefusal(err error) bool {
	return err != nil && slices.Contains(clusterRefusals, api.AsError(err).Type)
}

// untouchedIfRefused lets a run roll back after all, when its first irreversible call was never made.
func untouchedIfRefused(err error) error {
	if isClusterRefusal(err) {
		return run.Untouched(err)
	}
	return err
}
