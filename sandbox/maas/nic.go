package maas

import (
	"cmp"
	"net/netip"
	"slices"
)

// The types of interface. A disk can be physical too.
const (
	physical   = "physical"
	bondType   = "bond"
	bridgeType = "bridge"
	vlanType   = "vlan"
)

// nic is an interface of any type.
type nic struct {
	id                 int
	kind, name, mac    string
	enabled, connected bool
	// speed and linkSpeed are in Mbit/s, and 0 until commissioning has seen the card.
	speed, linkSpeed int
	vlan             *vlan
	// lease is the subnet that commissioning saw it on.
	lease *subnet
	// leaseIP is the address that it had there.
	leaseIP netip.Addr
	parents []int
	tags    []string
	links   []link
	params  nicParams
	// acquired bridges go when the machine is released.
	acquired bool
}

type nicParams struct {
	MTU      int   `json:"mtu,omitempty"`
	AcceptRA *bool `json:"accept-ra,omitempty"`
	*BondParams
	*BridgeParams
}

// BondParams are the settings of a bond.
type BondParams struct {
	Mode       string `json:"bond_mode"`
	MIIMon     int    `json:"bond_miimon"`
	DownDelay  int    `json:"bond_downdelay"`
	UpDelay    int    `json:"bond_updelay"`
	NumGratARP int    `json:"bond_num_grat_arp"`
	LACPRate   string `json:"bond_lacp_rate"`
	HashPolicy string `json:"bond_xmit_hash_policy"`
}

// BridgeParams are the settings of a bridge.
type BridgeParams struct {
	Type         string `json:"bridge_type"`
	STP          bool   `json:"bridge_stp"`
	ForwardDelay int    `json:"bridge_fd"`
}

func (i *nic) clone() *nic {
	c := *i
	c.links = slices.Clone(i.links)
	return &c
}

// joins is true of the types that take their parents' links away.
func (i *nic) joins() bool { return i.kind == bondType || i.kind == bridgeType }

// setVLAN drops the links if the VLAN changes.
func (i *nic) setVLAN(v *vlan) {
	if i.vlan != v {
		i.vlan, i.links = v, nil
	}
}

func (s *Server) addNIC(n *node, kind, name, mac string) *nic {
	i := &nic{id: s.nextID(), kind: kind, name: name, mac: mac, enabled: true, connected: kind == physical}
	n.nics = append(n.nics, i)
	return i
}

// removeNIC also removes the children that are left without a parent.
func (n *node) removeNIC(i *nic) {
	n.nics = where(n.nics, func(other *nic) bool { return other != i })
	for _, child := range n.children(i) {
		if child.parents = where(child.parents, func(id int) bool { return id != i.id }); len(child.parents) == 0 {
			n.removeNIC(child)
		}
	}
	n.forgetLostGateways()
}

func (n *node) card(mac string) *nic {
	return first(n.nics, func(i *nic) bool { return i.kind == physical && i.mac == mac })
}

func (n *node) nicNamed(name string) *nic {
	return first(n.nics, func(i *nic) bool { return i.name == name })
}

func (n *node) nicByRef(ref string) *nic {
	return first(n.nics, func(i *nic) bool { return isRef(ref, i.id, i.name) })
}

func (n *node) bootNIC() *nic {
	return cmp.Or(n.card(n.bootMAC), first(n.nics, func(i *nic) bool { return i.kind == physical }))
}

func (n *node) parents(i *nic) []*nic {
	return where(n.nics, func(p *nic) bool { return slices.Contains(i.parents, p.id) })
}

func (n *node) children(i *nic) []*nic {
	return where(n.nics, func(c *nic) bool { return slices.Contains(c.parents, i.id) })
}

// settle does what MAAS does whenever it saves an interface: a bond or bridge
// takes its parents' links away and puts them on its own VLAN.
func (n *node) settle() {
	for _, i := range slices.Backward(n.nics) {
		if i.joins() {
			for _, parent := range n.parents(i) {
				parent.vlan, parent.links = i.vlan, nil
			}
		}
	}
}

// setMTU raises the parents' MTU and lowers the children's to match.
func (n *node) setMTU(i *nic, mtu int) {
	if i.params.MTU == mtu {
		return
	}
	if i.params.MTU = mtu; mtu == 0 {
		return
	}
	for _, child := range n.children(i) {
		if child.params.MTU > mtu {
			n.setMTU(child, mtu)
		}
	}
	for _, parent := range n.parents(i) {
		if parent.params.MTU < mtu {
			n.setMTU(parent, mtu)
		}
	}
}

func (n *node) effectiveMTU(i *nic) int {
	return slices.Max(append(each(n.children(i), n.effectiveMTU), cmp.Or(i.params.MTU, defaultMTU)))
}

type nicJSON struct {
	ID           int         `json:"id"`
	SystemID     string      `json:"system_id"`
	Name         string      `json:"name"`
	Type         string      `json:"type"`
	MAC          string      `json:"mac_address"`
	Enabled      bool        `json:"enabled"`
	Connected    bool        `json:"link_connected"`
	Speed        int         `json:"interface_speed"`
	LinkSpeed    int         `json:"link_speed"`
	VLAN         *vlanJSON   `json:"vlan"`
	Parents      []string    `json:"parents"`
	Children     []string    `json:"children"`
	Tags         []string    `json:"tags"`
	EffectiveMTU int         `json:"effective_mtu"`
	Params       nicParams   `json:"params"`
	Links        []linkJSON  `json:"links"`
	Discovered   []leaseJSON `json:"discovered"`
	URI          string      `json:"resource_uri"`
}

type leaseJSON struct {
	IP     netip.Addr  `json:"ip_address"`
	Subnet *subnetJSON `json:"subnet"`
}

type linkJSON struct {
	ID     int         `json:"id"`
	Mode   string      `json:"mode"`
	IP     netip.Addr  `json:"ip_address,omitzero"`
	Subnet *subnetJSON `json:"subnet,omitempty"`
}

func (n *node) renderNIC(i *nic) nicJSON {
	name := func(i *nic) string { return i.name }
	out := nicJSON{
		ID: i.id, SystemID: n.id, Name: i.name, Type: i.kind, MAC: i.mac, Enabled: i.enabled, Connected: i.connected,
		Speed: i.speed, LinkSpeed: i.linkSpeed,
		VLAN: i.vlan.render(), Parents: each(n.parents(i), name), Children: each(n.children(i), name),
		Tags: list(i.tags), EffectiveMTU: n.effectiveMTU(i), Params: i.params,
		Links: each(i.links, func(l link) linkJSON { return linkJSON{l.id, l.mode, l.ip, l.subnet.render()} }),
		URI:   uri("nodes/%s/interfaces/%d/", n.id, i.id),
	}
	if i.lease != nil {
		out.Discovered = []leaseJSON{{i.leaseIP, i.lease.render()}}
	}
	return out
}
