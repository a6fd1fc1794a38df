package talosnode

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/internal/text"
)

// unstartedPrefix names the entry of an etcd member that never started, and so has no name.
const unstartedPrefix = "member-"

// entry is one node, put together from what Kubernetes, etcd and discovery know of it.
type entry struct {
	name      string
	addresses []string
	// discovered are the addresses that discovery has for it, which a kubelet may not report.
	discovered []string
	// node is nil if Kubernetes has none.
	node                 *kube.Node
	inEtcd, controlPlane bool
}

// registered is false for a node that only discovery lists, as it does the wiped and the dead for half an hour.
func (e *entry) registered() bool { return e.node != nil || e.inEtcd }

func (e *entry) address() string {
	if len(e.addresses) == 0 {
		return ""
	}
	return e.addresses[0]
}

// candidates lists every address at which it may answer.
func (e *entry) candidates() []string {
	others := slices.DeleteFunc(slices.Clone(e.discovered), func(a string) bool { return slices.Contains(e.addresses, a) })
	return slices.Concat(e.addresses, others)
}

func (e *entry) hardware() talos.Hardware {
	if e.node == nil {
		return talos.Hardware{}
	}
	return talos.Hardware{UUID: e.node.SystemUUID}
}

// identify checks that what answers at a node's address is that node, or its wiped hardware.
func (e *entry) identify(m talos.Machine) error {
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
		same = e.name == m.Address || talos.SameName(e.name, m.Name()) || e.inEtcd && strings.HasPrefix(e.name, unstartedPrefix)
	}
	if same {
		return nil
	}
	return api.Errorf(api.IdentityMismatch, "the machine at the address of %s is not the one that the cluster knows by that name: %s", e.name, m.Describe()).
		WithHint("an address or a name has been reused, so slipway touches neither; if the old %s is gone for good, "+
			"remove what is left of it with `talosctl etcd remove-member` and `kubectl delete node`", e.name)
}

func (c *Cluster) listNodes() {
	c.roster = nil
	for i, node := range c.kube.Nodes {
		c.roster = append(c.roster, &entry{name: node.Name, addresses: node.Addresses, node: &c.kube.Nodes[i], controlPlane: node.ControlPlane})
	}
	// Each source adds only what those before it lack, since a later one's addresses are less surely the machine's own.
	add := func(name string, addresses []string, is func(*entry) bool) *entry {
		i := slices.IndexFunc(c.roster, is)
		if i < 0 {
			i, c.roster = len(c.roster), append(c.roster, &entry{name: name})
		}
		if len(c.roster[i].addresses) == 0 {
			c.roster[i].addresses = addresses
		}
		return c.roster[i]
	}
	for _, m := range c.Etcd.Members {
		e := add(cmp.Or(talos.Nodename(m.Name), unstartedPrefix+m.ID), m.Addresses, func(e *entry) bool {
			return talos.SameName(e.name, m.Name) || m.Name == "" && slices.Contains(m.Addresses, e.address())
		})
		e.inEtcd, e.controlPlane = true, true
	}
	for _, peer := range c.Peers {
		e := add(peer.Nodename, peer.Addresses, func(e *entry) bool {
			return e.name == peer.Nodename || e.node == nil && talos.SameName(e.name, peer.Nodename)
		})
		e.controlPlane, e.discovered = e.controlPlane || peer.ControlPlane, peer.Addresses
	}
	sortByName(c.roster)
}

func sortByName(entries []*entry) {
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.name, b.name) })
}

// controlPlanes lists their addresses, with those that are leaving last.
func (c *Cluster) controlPlanes(leaving []*entry) []string {
	var staying, going []string
	for _, e := range c.roster {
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
func (c *Cluster) find(asked string) (*entry, error) {
	asked = reach.Canonical(asked)
	for _, is := range []func(*entry) bool{
		func(e *entry) bool { return e.name == asked },
		// Discovery comes after, as it keeps an address's last owner for half an hour.
		func(e *entry) bool { return e.registered() && slices.Contains(e.addresses, asked) },
		func(e *entry) bool { return slices.Contains(e.addresses, asked) },
		func(e *entry) bool { return e.name == talos.Nodename(asked) },
	} {
		found := slices.DeleteFunc(slices.Clone(c.roster), func(e *entry) bool { return !is(e) })
		if len(found) == 1 {
			return found[0], nil
		}
		if len(found) > 1 {
			return nil, api.Errorf(api.IdentityMismatch, "%s could mean %s or %s", asked, found[0].name, found[1].name).
				WithHint("give the node's full name")
		}
	}
	// A name with a domain more or less may be another machine's, so it is neither taken nor called absent.
	i := slices.IndexFunc(c.roster, func(e *entry) bool { return talos.SameName(e.name, asked) })
	if i >= 0 && !reach.IsAddress(asked) {
		return nil, api.Errorf(api.IdentityMismatch, "cluster %s has no node %s, but it has %s", c.Name, asked, c.roster[i].name).
			WithHint("if you mean that node, name it %s", c.roster[i].name)
	}
	return nil, nil
}

// findAll finds the named nodes. One that the cluster does not list gets a bare entry: it may be half removed.
func (c *Cluster) findAll(names []string) (entries []*entry, err error) {
	for _, asked := range names {
		found, err := c.find(asked)
		if err != nil {
			return nil, err
		}
		if found == nil {
			found = &entry{name: reach.Canonical(asked)}
			if reach.IsAddress(asked) {
				found.addresses = []string{found.name}
			}
		}
		if !slices.ContainsFunc(entries, func(e *entry) bool { return e.name == found.name }) {
			entries = append(entries, found)
		}
	}
	sortByName(entries)
	return entries, nil
}

func (c *Cluster) errNoNode(asked string) error {
	var names []string
	for _, e := range c.roster {
		if e.registered() {
			names = append(names, e.name)
		}
	}
	return api.Errorf(api.NotFound, "Talos cluster %s has no node %s; %s", c.Name, asked, text.SuggestNode(asked, names)).
		WithHint("if it is already removed and that is fine, set missing_ok")
}
