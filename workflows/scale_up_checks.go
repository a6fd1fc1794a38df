package workflows

import (
	"slices"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// follow finds a machine that an earlier run has moved to its static address. Only a hostname in the config shows that it is the same.
func (j *joiner) follow() {
	for _, m := range j.neighbours {
		if j.request.State != talos.Maintenance && j.request.State != talos.Configured && m.State == talos.Configured &&
			j.request.Intent.Hostname != "" && talos.SameName(m.Name(), j.request.Intent.Hostname) {
			j.request.Machine, j.joined, j.result.Address = m, m, m.Address
		}
	}
}

// requireOwnAddresses refuses two joiners that would end up with one address.
func requireOwnAddresses(a, b *joiner) error {
	for _, address := range a.addresses() {
		if slices.Contains(b.addresses(), address) {
			return api.Errorf(api.NameTaken, "%s and %s would both have the address %s", a.result.Name, b.result.Name, address).
				WithHint("give each a config with its own static address")
		}
	}
	return nil
}

func (j *joiner) addresses() []string {
	return append([]string{j.request.Address}, j.request.Static...)
}

// admitAddresses refuses a static address that is a node's, or at which another machine answers.
func (j *joiner) admitAddresses(v *clusterView) error {
	taken := func(address, by string) error {
		return api.Errorf(api.NameTaken, "the machine config of %s gives it the static address %s, but %s", j.request.Address, address, by).
			WithHint("give it a free address")
	}
	for _, address := range j.request.Static {
		for _, e := range v.roster {
			if (e.node != nil || e.member) && slices.Contains(e.candidates(), address) {
				return taken(address, e.name+" has that")
			}
		}
		for _, member := range v.Etcd.Members {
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
func (j *joiner) checkInstall(r *run.Run) error {
	setup, wants := j.request.Setup, j.request.Intent.Wants
	if setup == nil || wants == nil {
		return nil
	}
	switch ignored := setup.Ignores(*wants); {
	case ignored == "":
	case j.in.AllowInstalled:
		r.Warn("%s will run %s, although its config names %s", j.result.Name, setup.WillRun(*wants), ignored)
	default:
		return api.Errorf(api.InstallMismatch, "%s would run %s, but its config names %s: Talos installs nothing over an installation", j.request.Address, setup.WillRun(*wants), ignored).
			WithHint("set allow_installed, and upgrade the node once it has joined; or erase its system disk, and boot it from an image")
	}
	return nil
}

// tryConfigs has each machine validate its config. It comes last in the plan, since it sends the cluster's secrets.
func (s *scaleUp) tryConfigs(r *run.Run, joiners []*joiner, clusterID string) error {
	request := talos.ConfigsRequest{ClusterID: clusterID, Joiners: s.in.Nodes, Shared: s.in.Config, TryOn: map[string]talos.Hardware{}}
	for i, j := range joiners {
		if j.request.State == talos.Maintenance && j.request.Setup != nil {
			request.TryOn[s.in.Nodes[i].Address] = j.request.Hardware
		}
	}
	if len(request.TryOn) == 0 {
		return nil
	}
	return run.Call(talos.ReadConfigs, request)(r)
}
