package maas

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var nicName = regexp.MustCompile(`^[\w.:-]{1,15}$`)

func (n *node) networkEditable(action string) error {
	if n.kind == machineNode && !n.status.in(StatusNew, Ready, Allocated, Broken, FailedTesting) {
		return conflict("Cannot %s interface because the machine is not New, Ready, Allocated, or Broken.", action)
	}
	return nil
}

// onNIC makes a handler of a change to one interface. A change without the name
// of an action is allowed in any status.
func onNIC(action string, change func(*Server, *request, *nic) error) handler {
	return func(s *Server, r *request) (reply, error) {
		i := r.node.nicByRef(r.ids[1])
		if i == nil {
			return reply{}, notFound("Interface")
		}
		if err := r.node.networkEditable(action); err != nil && action != "" {
			return reply{}, err
		}
		if change != nil {
			if err := change(s, r, i); err != nil {
				return reply{}, err
			}
			r.node.forgetLostGateways()
		}
		return respond(r.node.renderNIC(i))
	}
}

// newNIC makes a handler of a function that adds an interface of one type.
func newNIC(action string, create func(*Server, *request, problems) (*nic, error)) handler {
	return func(s *Server, r *request) (reply, error) {
		if err := r.node.networkEditable(action); err != nil {
			return reply{}, err
		}
		p := problems{}
		i, err := create(s, r, p)
		if err != nil {
			return reply{}, err
		}
		s.applyNICFields(r, i, p)
		if err := p.err(); err != nil {
			return reply{}, err
		}
		s.ensureLinkUp(i)
		r.node.settle()
		r.node.forgetLostGateways()
		return respond(r.node.renderNIC(i))
	}
}

func (s *Server) listNICs(r *request) (reply, error) {
	return respond(each(r.node.nics, r.node.renderNIC))
}

func (s *Server) createPhysical(r *request, _ problems) (*nic, error) {
	if !r.has("mac_address") {
		return nil, invalid("mac_address", required)
	}
	return s.addNIC(r.node, physical, "eth"+strconv.Itoa(len(r.node.nics)), ""), nil
}

// parentsFor reads the parents' IDs, under either name of the parameter.
func parentsFor(r *request, field string) ([]*nic, error) {
	refs := r.form["parents"]
	if field == "parent" && r.has(field) {
		refs = []string{r.get(field)}
	}
	for _, ref := range refs {
		if i := r.node.nicByRef(ref); i == nil || i.name == ref {
			p := problems{}
			p.badChoice(field, ref)
			return nil, p.err()
		}
	}
	return where(r.node.nics, func(i *nic) bool { return slices.Contains(refs, strconv.Itoa(i.id)) }), nil
}

func (s *Server) addChild(n *node, kind string, parents []*nic) *nic {
	i := s.addNIC(n, kind, "", parents[0].mac)
	i.vlan, i.parents = parents[0].vlan, each(parents, func(p *nic) int { return p.id })
	return i
}

func (s *Server) createBond(r *request, p problems) (*nic, error) {
	parents, err := parentsFor(r, "parents")
	if err != nil {
		return nil, err
	}
	if len(parents) == 0 {
		return nil, invalid("parents", "A bond interface must have one or more parents.")
	}
	if used := where(parents, func(i *nic) bool { return len(r.node.children(i)) > 0 }); len(used) > 0 {
		p.add("parents", "Interfaces already in-use: %s.", strings.Join(each(used, func(i *nic) string { return i.name }), ", "))
	}
	v := cmp.Or(s.vlanByRef(r.get("vlan")), parents[0].vlan)
	if slices.ContainsFunc(parents, func(i *nic) bool { return i.vlan != v }) {
		p.add("parents", "All parents must belong to the same VLAN.")
	}
	if slices.ContainsFunc(parents, func(i *nic) bool { return i.kind != physical }) {
		p.add("parents", "Only physical interfaces can be bonded.")
	}
	i := s.addChild(r.node, bondType, parents)
	i.params.BondParams = &BondParams{Mode: "balance-rr", MIIMon: 100, NumGratARP: 1, LACPRate: "fast", HashPolicy: "layer2"}
	return i, nil
}

func (s *Server) createBridge(r *request, _ problems) (*nic, error) {
	parents, err := parentsFor(r, "parent")
	switch {
	case err != nil:
		return nil, err
	case len(parents) != 1:
		return nil, invalid("parent", "A bridge interface must have exactly one parent.")
	case parents[0].kind == bridgeType:
		return nil, invalid("parent", "A bridge interface can't have another bridge interface as parent.")
	case slices.ContainsFunc(r.node.children(parents[0]), (*nic).joins):
		return nil, invalid("parent", "A bridge interface can't have a parent that is already in a bond or a bridge.")
	}
	i := s.addChild(r.node, bridgeType, parents)
	i.params.BridgeParams = &BridgeParams{Type: "standard", ForwardDelay: 15}
	if r.node.status == Allocated {
		delete(r.form, "vlan")
		i.acquired, i.links = true, parents[0].links
	}
	return i, nil
}

func (s *Server) createVLAN(r *request, _ problems) (*nic, error) {
	parents, err := parentsFor(r, "parent")
	switch {
	case err != nil:
		return nil, err
	case len(parents) != 1:
		return nil, invalid("parent", "A VLAN interface must have exactly one parent.")
	case parents[0].kind == vlanType:
		return nil, invalid("parent", "A VLAN interface can't have another VLAN interface as parent.")
	case r.node.bondOf(parents[0]) != nil:
		return nil, invalid("parent", "A VLAN interface can't have a parent that is already in a bond.")
	case r.get("vlan") == "":
		return nil, invalid("vlan", "A VLAN interface must be connected to a tagged VLAN.")
	case parents[0].vlan == nil:
		return nil, serverError("'NoneType' object has no attribute 'fabric_id'")
	}
	i := s.addChild(r.node, vlanType, parents)
	if v := s.vlanByRef(r.get("vlan")); v != nil {
		i.name = fmt.Sprintf("%s.%d", parents[0].name, v.vid)
	}
	return i, nil
}

func (n *node) bondOf(i *nic) *nic {
	return first(n.children(i), func(c *nic) bool { return c.kind == bondType })
}

func (s *Server) updateNIC(r *request, i *nic) error {
	p := problems{}
	if r.node.status == Deployed {
		s.applyIdentity(r, i, p)
		return p.err()
	}
	if err := r.node.networkEditable("update interface"); err != nil {
		return err
	}
	if i.kind == bondType && r.has("parents") {
		parents, err := parentsFor(r, "parents")
		if err != nil {
			return err
		}
		for _, parent := range parents {
			if slices.ContainsFunc(r.node.children(parent), func(c *nic) bool { return c != i }) || parent.kind != physical {
				p.add("parents", "Interfaces already in-use: %s.", parent.name)
			}
		}
		i.parents = each(parents, func(p *nic) int { return p.id })
	}
	s.applyNICFields(r, i, p)
	if i.kind == physical && r.get("enabled") != "" && r.flag("enabled") != i.enabled {
		if i.enabled = !i.enabled; !i.enabled {
			i.links = nil
		}
		s.ensureLinkUp(i)
	}
	r.node.settle()
	return p.err()
}

// applyIdentity reads the fields that even a Deployed machine accepts.
func (s *Server) applyIdentity(r *request, i *nic, p problems) {
	i.name = cmp.Or(r.get("name"), i.name)
	switch {
	case i.name == "":
		p.add("name", required)
	case i.kind != vlanType && !nicName.MatchString(i.name):
		p.add("name", "The interface name must be 1 to 15 characters long and can only contain alphanumeric characters, "+
			"hyphens ('-'), underscores ('_'), periods ('.'), and colons (':').")
	case slices.ContainsFunc(r.node.nics, func(other *nic) bool { return other != i && other.name == i.name }):
		p.add("name", "Node %s (%s) already has an interface named '%s'.", r.node.id, r.node.hostname, i.name)
	}
	if r.has("link_connected") {
		i.connected = r.flag("link_connected")
	}
	if r.get("interface_speed") != "" {
		i.speed = r.number(p, "interface_speed", 0)
	}
	if r.get("link_speed") != "" {
		i.linkSpeed = r.number(p, "link_speed", 0)
	}
	if !r.has("mac_address") || i.kind == vlanType {
		return
	}
	mac, ok := normalMAC(r.get("mac_address"))
	twin := r.node.card(mac)
	switch {
	case !ok:
		p.add("mac_address", "'%s' is not a valid MAC address.", r.get("mac_address"))
	case s.byMAC[mac] != nil:
		p.add("mac_address", "This MAC address is already in use by %s.", s.byMAC[mac].hostname)
	case i.kind == physical && twin != nil && twin != i:
		p.add("mac_address", "This MAC address is already in use by %s (physical) on %s.", twin.name, r.node.hostname)
	}
	i.mac = mac
}

func (s *Server) applyNICFields(r *request, i *nic, p problems) {
	s.applyIdentity(r, i, p)
	if r.has("vlan") {
		s.applyVLAN(r, i, p)
	}
	if r.has("tags") {
		i.tags = r.commaList("tags")
	}
	if r.has("mtu") {
		r.node.setMTU(i, r.number(p, "mtu", 552))
	}
	if r.has("accept_ra") {
		if i.params.AcceptRA = nil; r.get("accept_ra") != "" {
			i.params.AcceptRA = new(r.flag("accept_ra"))
		}
	}
	number := func(key string, field *int) {
		if r.get(key) != "" {
			*field = r.number(p, key, 0)
		}
	}
	// The settings are replaced and not changed, because a rollback shares them.
	if i.kind == bondType {
		b := *i.params.BondParams
		b.Mode = r.choice(p, "bond_mode", b.Mode, "balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb")
		b.LACPRate = r.choice(p, "bond_lacp_rate", b.LACPRate, "fast", "slow")
		b.HashPolicy = r.choice(p, "bond_xmit_hash_policy", b.HashPolicy, "layer2", "layer2+3", "layer3+4", "encap2+3", "encap3+4")
		number("bond_miimon", &b.MIIMon)
		number("bond_downdelay", &b.DownDelay)
		number("bond_updelay", &b.UpDelay)
		number("bond_num_grat_arp", &b.NumGratARP)
		i.params.BondParams = &b
	}
	if i.kind == bridgeType {
		b := *i.params.BridgeParams
		b.Type = r.choice(p, "bridge_type", b.Type, "standard", "ovs")
		number("bridge_fd", &b.ForwardDelay)
		if r.get("bridge_stp") != "" {
			b.STP = r.flag("bridge_stp")
		}
		i.params.BridgeParams = &b
	}
}

func (s *Server) applyVLAN(r *request, i *nic, p problems) {
	v := s.vlanByRef(r.get("vlan"))
	switch {
	case v == nil && r.get("vlan") != "":
		p.unknownRow("vlan")
	case i.kind != vlanType:
		i.setVLAN(v)
	case v == nil || v.vid == 0:
		p.add("vlan", "A VLAN interface can only belong to a tagged VLAN.")
	case r.node.parents(i)[0].vlan == nil || r.node.parents(i)[0].vlan.fabric != v.fabric:
		p.add("vlan", "A VLAN interface can only belong to a tagged VLAN on the same fabric as its parent interface.")
	default:
		i.setVLAN(v)
	}
}

func (s *Server) deleteNIC(r *request, i *nic) error {
	r.node.removeNIC(i)
	return nil
}

func (s *Server) disconnect(r *request, i *nic) error {
	overVLAN := i.joins() && r.node.parents(i)[0].kind == vlanType
	if i.kind == vlanType || overVLAN {
		return invalid("vlan", "VLAN interface requires connection to a VLAN.")
	}
	i.vlan, i.links, i.lease = nil, nil, nil
	r.node.settle()
	return nil
}

func tagNIC(present bool) func(*Server, *request, *nic) error {
	return func(_ *Server, r *request, i *nic) error {
		tag, err := r.mandatory("tag")
		i.tags = withTag(i.tags, tag, present)
		return err
	}
}
