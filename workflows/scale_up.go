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
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// joinLimit is how long Talos itself tries to join etcd.
const joinLimit = 30 * time.Minute

// ScaleUp configures machines that wait in maintenance mode, and ends when each is a working node.
var ScaleUp = run.Define(run.Spec[*api.ScaleUpInput, api.ClusterOutput]{
	Systems: clusterSystems,
	Timeout: time.Hour,
	New:     func(in *api.ScaleUpInput, out *api.ClusterOutput) run.Operation { return &scaleUp{in: in, out: out} },
})

type scaleUp struct {
	in  *api.ScaleUpInput
	out *api.ClusterOutput
}

// joiner is one machine on its way in.
type joiner struct {
	*scaleUp
	request talos.ApplyRequest
	// joined is the machine once it has its configuration.
	joined talos.Machine
	// neighbours are what answered at the static addresses of its config.
	neighbours []talos.Machine
	// sent is true once the config may have gone out.
	sent   bool
	result *api.ClusterNode
}

// look reads the configs and the machines. A hostname that the config leaves open is the one that DHCP has given.
func (s *scaleUp) look(r *run.Run, clusterID string, via []string) ([]*joiner, error) {
	intents, err := run.Do(r, talos.ReadConfigs, talos.ConfigsRequest{ClusterID: clusterID, Joiners: s.in.Nodes, Shared: s.in.Config})
	if err != nil {
		return nil, err
	}
	request := planning(r, via, api.ResetOptions{})
	for _, node := range s.in.Nodes {
		request.Addresses = append(request.Addresses, []string{reach.Canonical(node.Address)})
	}
	// The static addresses follow, each on its own.
	static := make([][]string, len(intents))
	for i, intent := range intents {
		if intent.Wants != nil && r.Since(run.SecondEdition) {
			static[i] = slices.DeleteFunc(slices.Clone(intent.Wants.Addresses), func(a string) bool { return a == request.Addresses[i][0] })
		}
		request.Addresses = slices.AppendSeq(request.Addresses, slices.Chunk(static[i], 1))
	}
	machines, err := run.Do(r, talos.Inspect, request)
	if err != nil {
		return nil, err
	}
	var joiners []*joiner
	machines, neighbours := machines[:len(intents)], machines[len(intents):]
	for i, m := range machines {
		j := &joiner{
			scaleUp: s, joined: m, neighbours: neighbours[:len(static[i])],
			request: talos.ApplyRequest{
				Target: talos.Target{Machine: m, Via: via, Static: static[i]}, Config: cmp.Or(s.in.Nodes[i].Config, s.in.Config), ClusterID: clusterID, Intent: intents[i],
			},
			result: &api.ClusterNode{
				Name: talos.Nodename(cmp.Or(intents[i].Hostname, m.Name())), Address: m.Address, ControlPlane: intents[i].ControlPlane, State: api.ClusterNodePending,
			},
		}
		j.follow()
		joiners, neighbours = append(joiners, j), neighbours[len(static[i]):]
	}
	return joiners, nil
}

func (s *scaleUp) Locks(r *run.Run) ([]run.Lock, error) {
	joiners, err := s.look(r, "", nil)
	var locks []run.Lock
	for _, j := range joiners {
		locks = append(locks, clusterNodeLocks(j.result.Name, j.result.Address)...)
		for _, address := range j.request.Static {
			locks = append(locks, clusterNodeLocks("", address)...)
		}
	}
	return locks, err
}

func (s *scaleUp) Plan(r *run.Run) ([]run.Step, error) {
	v, err := requireCluster(r, talos.SurveyRequest{Probe: true})
	if err != nil {
		return nil, err
	}
	*s.out = api.ClusterOutput{Cluster: v.Name}
	if err := v.requireOneCluster(nil); err != nil {
		return nil, err
	}
	joiners, err := s.look(r, v.ID, v.controlPlanes(nil))
	if err != nil {
		return nil, err
	}
	var controlPlanes, workers []run.Step
	for i, j := range joiners {
		if k := slices.IndexFunc(joiners[:i], func(other *joiner) bool { return talos.SameName(other.result.Name, j.result.Name) }); k >= 0 {
			return nil, api.Errorf(api.NameTaken, "%s and %s would both be named %s", joiners[k].result.Address, j.result.Address, j.result.Name).
				WithHint("give each a config with its own hostname")
		}
		for _, other := range joiners[:i] {
			if err := requireOwnAddresses(other, j); err != nil {
				return nil, err
			}
		}
		s.out.Nodes = append(s.out.Nodes, j.result)
		switch steps, err := j.plan(r, v); {
		case err != nil:
			return nil, err
		case j.result.ControlPlane:
			controlPlanes = append(controlPlanes, run.InUnit(j.result.Address, steps)...)
		default:
			workers = append(workers, run.InUnit(j.result.Address, steps)...)
		}
	}
	return append(controlPlanes, run.InParallel(cmp.Or(s.in.Parallel, defaultWorkersAtOnce), workers)...), s.tryConfigs(r, joiners, v.ID)
}

func (j *joiner) plan(r *run.Run, v *clusterView) ([]run.Step, error) {
	switch m := j.request.Machine; {
	case m.State == talos.Maintenance:
		return []run.Step{j.apply(), j.awaitReady()}, cmp.Or(j.admit(v), j.checkInstall(r))
	case m.State == talos.Foreign:
		return nil, api.Errorf(api.IdentityMismatch, "%s", m.Describe()).WithHint("if it is the machine that you mean, reset it first")
	case m.State == talos.Silent || m.Forwarded:
		return nil, api.Errorf(api.MachineUnreachable, "%s does not answer (%s)", m.Address, m.Why).
			WithHint("boot it into Talos's maintenance mode, and make sure that slipway reaches its port 50000")
	case !talos.SameName(m.Name(), j.result.Name) || m.ControlPlane != j.result.ControlPlane || m.ClusterID != v.ID:
		return nil, api.Errorf(api.IdentityMismatch, "%s is already the %s %s, not a new %s %s", m.Address, roleWord(m.ControlPlane), m.Name(), roleWord(j.result.ControlPlane), j.result.Name).
			WithHint("slipway never reconfigures a node; remove it first with `slipway cluster scale-down %s`", text.Shell(m.Name()))
	case j.hasJoined(v):
		j.result.Name, j.result.State = m.Name(), api.ClusterNodeJoined
		return nil, nil
	default:
		// An earlier run configured it.
		return []run.Step{{Name: "await-join", Summary: "Wait for " + j.result.Name + " to join", Forward: true, Lock: j.lock(), Do: j.awaitJoined}, j.awaitReady()}, nil
	}
}

func (j *joiner) hasJoined(v *clusterView) bool {
	m := j.request.Machine
	member, _ := v.Etcd.MemberOf(m)
	registered := m.Unregistered || slices.ContainsFunc(v.kube.Nodes, func(n kube.Node) bool { return n.MachineID == m.MachineID && n.Ready })
	return m.Ready() && registered && (!m.ControlPlane || member != nil && member.Healthy)
}

// admit refuses a name or an address that the cluster has: Talos would evict that member, and the kubelet would adopt that Node.
func (j *joiner) admit(v *clusterView) error {
	name, address := j.result.Name, j.request.Address
	if err := v.Etcd.Admit(name, address); err != nil {
		return err
	}
	for _, node := range v.kube.Nodes {
		if talos.SameName(node.Name, name) || slices.Contains(node.Addresses, address) {
			return api.Errorf(api.NameTaken, "%s cannot join as %s: Kubernetes has a Node %s at %s", address, name, node.Name, text.Few(node.Addresses, 2)).
				WithHint("choose another hostname, or first remove that node with `slipway cluster scale-down %s`", node.Name)
		}
	}
	if err := j.admitAddresses(v); err != nil || !j.result.ControlPlane {
		return err
	}
	return v.Etcd.Grow()
}

func (j *joiner) lock() run.Lock {
	if j.result.ControlPlane {
		return etcdLock
	}
	return run.Lock{}
}

func (j *joiner) apply() run.Step {
	var details run.Details
	details.Add("hardware UUID", j.request.UUID)
	details.Add("static addresses", strings.Join(j.request.Static, ", "))
	verb := "Install Talos on "
	if setup, wants := j.request.Setup, j.request.Intent.Wants; setup != nil && wants != nil {
		if details.Add("will run", setup.WillRun(*wants)); setup.Installed() {
			verb = "Configure "
		}
	}
	return run.Step{
		Name: "join", Summary: verb + j.result.Address + " as the " + roleWord(j.result.ControlPlane) + " " + j.result.Name, Details: details,
		// The machine becomes a node, and if it is new, wipes the disk that the config names.
		Irreversible: true, Lock: j.lock(), Guard: j.admitAgain,
		Do: func(r *run.Run) error {
			sure := r.Certainty()
			_, err := run.Do(r, talos.Apply, j.request)
			unsent := api.IsType(err, api.MachineUnreachable) || isClusterRefusal(err) && sure()
			if j.sent = j.sent || !unsent || !r.Since(run.SecondEdition); err != nil {
				return untouchedIfRefused(err)
			}
			j.request.Applied = true
			return j.awaitJoined(r)
		},
	}
}

func (j *joiner) admitAgain(r *run.Run) error {
	machines, err := run.Do(r, talos.Inspect, talos.InspectRequest{Addresses: [][]string{{j.request.Address}}, Via: j.request.Via, Required: true})
	if err != nil || j.sent && machines[0].State != talos.Maintenance {
		// On a retry, this very machine may be installing, or have taken the name.
		return err
	}
	if machines[0].State != talos.Maintenance {
		return api.Errorf(api.MachineUnreachable, "%s has left maintenance mode: %s", j.result.Name, machines[0].Describe())
	}
	v, err := requireCluster(r, talos.SurveyRequest{Via: j.request.Via, Probe: j.result.ControlPlane, Required: true})
	if err != nil {
		return err
	}
	// Checked only here, under the lock: before, it could be another run's joiner.
	if i := slices.IndexFunc(v.Etcd.Members, func(m talos.Member) bool { return m.Learner }); i >= 0 && j.result.ControlPlane {
		return api.Errorf(api.QuorumAtRisk, "etcd takes one learner at a time, and %s is one", v.Etcd.Members[i]).WithHint("wait for its promotion, or remove it")
	}
	return j.admit(v)
}

// limit applies to each wait, since nothing can be undone after the config is applied.
func (j *joiner) limit() run.Limit { return run.Within(cmp.Or(time.Duration(j.in.Timeout), joinLimit)) }

func (j *joiner) awaitJoined(r *run.Run) error {
	what := j.result.Name + " to boot into the cluster"
	if j.result.ControlPlane {
		what = j.result.Name + " to become a healthy etcd voter"
	}
	joined, err := run.Wait(r, talos.AwaitJoined, what, j.request.Target, j.limit())
	if err == nil {
		j.joined, j.result.Name, j.result.Address = joined, joined.Name(), joined.Address
	}
	return err
}

func (j *joiner) awaitReady() run.Step {
	return run.Step{Name: "await-ready", Summary: "Wait until " + j.result.Name + " is a Ready Node", Do: func(r *run.Run) (err error) {
		if j.joined.Unregistered {
			r.Warn("%s is configured to register no Node", j.result.Name)
		} else {
			node := kube.Target{Node: kube.Node{Name: j.joined.Nodename, MachineID: j.joined.MachineID}, Via: j.request.Via}
			_, err = run.Wait(r, kube.AwaitReady, "Node "+j.result.Name+" to be Ready", node, j.limit())
		}
		if err == nil {
			_, err = run.Wait(r, talos.AwaitReady, "Talos to call "+j.result.Name+" ready", talos.Target{Machine: j.joined, Via: j.request.Via, Static: j.request.Static}, j.limit())
		}
		if err == nil {
			j.result.State = api.ClusterNodeJoined
		}
		return err
	}}
}
