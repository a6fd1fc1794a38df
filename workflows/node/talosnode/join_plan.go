package talosnode

import (
	"cmp"
	"slices"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

// JoinRequest names the machines to add to a cluster.
type JoinRequest struct {
	Nodes []api.Joiner
	// Config is for those that have none of their own.
	Config         api.Secret
	AllowInstalled bool
	// Timeout applies to each wait, since nothing can be undone after the config is applied.
	Timeout api.Duration
}

// Locks are the names and addresses that the machines have or will have.
func (q JoinRequest) Locks(r *run.Run) (locks []run.Lock, err error) {
	joiners, err := q.look(r, "", nil)
	for _, j := range joiners {
		locks = append(locks, nodeLocks(j.Result.Name, j.Result.Address)...)
		for _, address := range j.request.Static {
			locks = append(locks, nodeLocks("", address)...)
		}
	}
	return locks, err
}

// look reads the configs and the machines. A hostname that the config leaves open is the one that DHCP has given.
func (q JoinRequest) look(r *run.Run, clusterID string, via []string) (joiners []*Joiner, err error) {
	intents, err := run.Do(r, talos.ReadConfigs, talos.ConfigsRequest{ClusterID: clusterID, Joiners: q.Nodes, Shared: q.Config})
	if err != nil {
		return nil, err
	}
	request := forPlan(r, via, api.ResetOptions{})
	for _, node := range q.Nodes {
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
	answers, err := run.Do(r, talos.Inspect, request)
	if err != nil {
		return nil, err
	}
	machines, neighbours := answers[:len(intents)], answers[len(intents):]
	for i, m := range machines {
		j := &Joiner{
			Result: &api.ClusterNode{
				Name:    talos.Nodename(cmp.Or(intents[i].Hostname, m.Name())),
				Address: m.Address, ControlPlane: intents[i].ControlPlane, State: api.ClusterNodePending,
			},
			request: talos.ApplyRequest{
				Target: talos.Target{Machine: m, Via: via, Static: static[i]},
				Config: cmp.Or(q.Nodes[i].Config, q.Config), ClusterID: clusterID, Intent: intents[i],
			},
			joined: m, neighbours: neighbours[:len(static[i])], timeout: q.Timeout,
		}
		j.followToStaticAddress()
		joiners, neighbours = append(joiners, j), neighbours[len(static[i]):]
	}
	return joiners, nil
}

// followToStaticAddress finds a machine that an earlier run has moved. Only a hostname in the config shows that it is the same.
func (j *Joiner) followToStaticAddress() {
	name := j.request.Intent.Hostname
	if name == "" || j.request.State == talos.Maintenance || j.request.State == talos.Configured {
		return
	}
	i := slices.IndexFunc(j.neighbours, func(m talos.Machine) bool { return m.State == talos.Configured && talos.SameName(m.Name(), name) })
	if i >= 0 {
		m := j.neighbours[i]
		j.request.Machine, j.joined, j.Result.Address = m, m, m.Address
	}
}

// PlanJoin checks each machine and its config against the cluster, and against the others.
func (c *Cluster) PlanJoin(r *run.Run, request JoinRequest, out *api.ClusterOutput) ([]*Joiner, error) {
	if err := c.requireOneCluster(nil); err != nil {
		return nil, err
	}
	joiners, err := request.look(r, c.ID, c.controlPlanes(nil))
	if err != nil {
		return nil, err
	}
	for i, j := range joiners {
		if err := j.requireDistinct(joiners[:i]); err != nil {
			return nil, err
		}
		out.Nodes = append(out.Nodes, j.Result)
		if err := j.check(r, c, request.AllowInstalled); err != nil {
			return nil, err
		}
	}
	return joiners, request.tryConfigs(r, joiners, c.ID)
}

// requireDistinct refuses two joiners that would end up with one name or address.
func (j *Joiner) requireDistinct(others []*Joiner) error {
	for _, other := range others {
		if talos.SameName(other.Result.Name, j.Result.Name) {
			return api.Errorf(api.NameTaken, "%s and %s would both be named %s", other.Result.Address, j.Result.Address, j.Result.Name).
				WithHint("give each a config with its own hostname")
		}
	}
	for _, other := range others {
		for _, address := range append([]string{other.request.Address}, other.request.Static...) {
			if address == j.request.Address || slices.Contains(j.request.Static, address) {
				return api.Errorf(api.NameTaken, "%s and %s would both have the address %s", other.Result.Name, j.Result.Name, address).
					WithHint("give each a config with its own static address")
			}
		}
	}
	return nil
}

func (j *Joiner) check(r *run.Run, c *Cluster, allowInstalled bool) error {
	switch m := j.request.Machine; {
	case m.State == talos.Maintenance:
		return cmp.Or(j.admit(c), j.checkInstall(r, allowInstalled))
	case m.State == talos.Foreign:
		return api.Errorf(api.IdentityMismatch, "%s", m.Describe()).WithHint("if it is the machine that you mean, reset it first")
	case m.State == talos.Silent || m.Forwarded:
		return api.Errorf(api.MachineUnreachable, "%s does not answer (%s)", m.Address, m.Why).
			WithHint("boot it into Talos's maintenance mode, and make sure that slipway reaches its port 50000")
	case !talos.SameName(m.Name(), j.Result.Name) || m.ControlPlane != j.Result.ControlPlane || m.ClusterID != c.ID:
		return api.Errorf(api.IdentityMismatch, "%s is already the %s %s, not a new %s %s",
			m.Address, roleWord(m.ControlPlane), m.Name(), roleWord(j.Result.ControlPlane), j.Result.Name).
			WithHint("slipway never reconfigures a node; remove it first with `slipway cluster scale-down %s`", text.Shell(m.Name()))
	case c.hasWorkingNode(m):
		j.Result.Name, j.Result.State = m.Name(), api.ClusterNodeJoined
	}
	return nil
}

func (c *Cluster) hasWorkingNode(m talos.Machine) bool {
	member, _ := c.Etcd.MemberOf(m)
	ready := slices.ContainsFunc(c.kube.Nodes, func(n kube.Node) bool { return n.MachineID == m.MachineID && n.Ready })
	return m.Ready() && (m.Unregistered || ready) && (!m.ControlPlane || member != nil && member.Healthy)
}

// admit refuses a name or an address that the cluster has: Talos would evict that member, and the kubelet would adopt that Node.
func (j *Joiner) admit(c *Cluster) error {
	name, address := j.Result.Name, j.request.Address
	if err := c.Etcd.Admit(name, address); err != nil {
		return err
	}
	for _, node := range c.kube.Nodes {
		if talos.SameName(node.Name, name) || slices.Contains(node.Addresses, address) {
			return api.Errorf(api.NameTaken, "%s cannot join as %s: Kubernetes has a Node %s at %s", address, name, node.Name, text.Few(node.Addresses, 2)).
				WithHint("choose another hostname, or first remove that node with `slipway cluster scale-down %s`", node.Name)
		}
	}
	if err := j.admitAddresses(c); err != nil || !j.Result.ControlPlane {
		return err
	}
	return c.Etcd.Grow()
}

// admitAddresses refuses a static address that is a node's, or at which another machine answers.
func (j *Joiner) admitAddresses(c *Cluster) error {
	taken := func(address, by string) error {
		return api.Errorf(api.NameTaken, "the machine config of %s gives it the static address %s, but %s", j.request.Address, address, by).
			WithHint("give it a free address")
	}
	for _, address := range j.request.Static {
		for _, e := range c.roster {
			if e.registered() && slices.Contains(e.candidates(), address) {
				return taken(address, e.name+" has that")
			}
		}
		for _, member := range c.Etcd.Members {
			if slices.Contains(member.Addresses, address) {
				return taken(address, "the etcd member "+member.String()+" has that")
			}
		}
	}
	for _, m := range j.neighbours {
		if same, _ := j.request.Compare(m.Hardware); m.State != talos.Silent && !same {
			return taken(m.Address, m.Describe())
		}
	}
	return nil
}

// checkInstall refuses a machine that would not run what its config names.
func (j *Joiner) checkInstall(r *run.Run, allowInstalled bool) error {
	setup, wants := j.request.Setup, j.request.Intent.Wants
	if setup == nil || wants == nil {
		return nil
	}
	switch ignored := setup.Ignores(*wants); {
	case ignored == "":
	case allowInstalled:
		r.Warn("%s will run %s, although its config names %s", j.Result.Name, setup.WillRun(*wants), ignored)
	default:
		return api.Errorf(api.InstallMismatch, "%s would run %s, but its config names %s: Talos installs nothing over an installation", j.request.Address, setup.WillRun(*wants), ignored).
			WithHint("set allow_installed, and upgrade the node once it has joined; or erase its system disk, and boot it from an image")
	}
	return nil
}

// tryConfigs has each machine validate its config. It comes last in the plan, since it sends the cluster's secrets.
func (q JoinRequest) tryConfigs(r *run.Run, joiners []*Joiner, clusterID string) error {
	request := talos.ConfigsRequest{ClusterID: clusterID, Joiners: q.Nodes, Shared: q.Config, TryOn: map[string]talos.Hardware{}}
	for i, j := range joiners {
		if j.request.State == talos.Maintenance && j.request.Setup != nil {
			request.TryOn[q.Nodes[i].Address] = j.request.Hardware
		}
	}
	if len(request.TryOn) == 0 {
		return nil
	}
	return run.Call(talos.ReadConfigs, request)(r)
}
