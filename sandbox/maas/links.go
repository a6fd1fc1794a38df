package maas

import (
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	modeAuto   = "auto"
	modeDHCP   = "dhcp"
	modeStatic = "static"
	modeLinkUp = "link_up"
)

type link struct {
	id     int
	mode   string
	subnet *subnet
	ip     netip.Addr
}

func (l link) is4() bool { return l.subnet != nil && l.subnet.cidr.Addr().Is4() }

func (l link) hasGateway() bool { return l.subnet != nil && l.subnet.gateway.IsValid() }

// ensureLinkUp gives an interface with a VLAN and no link a link_up one.
func (s *Server) ensureLinkUp(i *nic) {
	if len(i.links) > 0 || i.vlan == nil || !i.enabled {
		return
	}
	l := link{id: s.nextID(), mode: modeLinkUp}
	if i.lease != nil && i.lease.vlan == i.vlan {
		l.subnet = i.lease
	}
	i.links = []link{l}
}

func (n *node) clearLinks() {
	for _, i := range n.nics {
		i.links = nil
	}
	n.gateway4, n.gateway6 = 0, 0
}

func (s *Server) readLink(r *request, i *nic) (link, error) {
	p, force := problems{}, r.flag("force")
	l := link{mode: strings.ToLower(r.get("mode")), subnet: s.subnetByRef(r.get("subnet"))}
	if bond := r.node.bondOf(i); bond != nil {
		p.add("bond", "Cannot link interface(%s) when interface is in a bond(%s).", i.name, bond.name)
	}
	switch offVLAN := l.subnet != nil && i.vlan != nil && l.subnet.vlan != i.vlan && !force; {
	case offVLAN || l.subnet == nil && r.get("subnet") != "":
		if p.add("subnet", "None found with id=%s.", r.get("subnet")); l.mode == modeAuto || l.mode == modeStatic {
			p.add("subnet", required)
		}
	case l.subnet == nil && (l.mode == modeAuto || l.mode == modeStatic):
		p.add("subnet", required)
	}
	switch l.mode {
	case modeAuto:
	case modeStatic:
		l.ip = readAddress(r.get("ip_address"), l.subnet, p)
	case modeDHCP:
		if slices.ContainsFunc(i.links, func(l link) bool { return l.mode == modeDHCP }) {
			p.add("mode", "Interface is already set to DHCP.")
		}
	case modeLinkUp:
		if !force && slices.ContainsFunc(i.links, func(l link) bool { return l.mode != modeLinkUp }) {
			p.add("mode", "Cannot configure interface to link up (with no IP address) while other links are already configured. "+
				"Specify force=True to override this behavior and delete all links.")
		}
	default:
		p.add("mode", "'%s' is not a valid mode.  It should be one of: 'auto', 'dhcp', 'link_up', 'static'.", l.mode)
	}
	if r.flag("default_gateway") && l.mode != modeAuto && l.mode != modeStatic {
		p.add("default_gateway", "Cannot use in mode '%s'.", l.mode)
	}
	return l, p.err()
}

func readAddress(text string, sub *subnet, p problems) netip.Addr {
	if text == "" || sub == nil {
		return netip.Addr{}
	}
	ip, err := netip.ParseAddr(text)
	if err != nil {
		p.add("ip_address", "Enter a valid IPv4 or IPv6 address.")
	} else if !sub.cidr.Contains(ip) {
		p.add("ip_address", "IP address is not in the given subnet '%s'.", sub)
	}
	for _, r := range sub.ranges {
		if r.kind == dynamic && r.contains(ip) {
			p.add("ip_address", "IP address is inside a dynamic range %s to %s.", r.start, r.end)
		}
	}
	return ip
}

// linkSubnet adds a link, and adds another when it is repeated.
func (s *Server) linkSubnet(r *request, i *nic) error {
	l, err := s.readLink(r, i)
	if err != nil {
		return err
	}
	if r.flag("force") {
		i.links = nil
	}
	if l.subnet != nil {
		i.setVLAN(l.subnet.vlan)
	}
	switch {
	case l.ip.IsValid() && s.inUse(r.node, l.ip):
		return refuse(http.StatusNotFound, "IP address is already in use.")
	case l.mode == modeStatic && !l.ip.IsValid():
		if l.ip, err = s.freeAddress(r.node, l.subnet); err != nil {
			return err
		}
	}
	l.id = s.nextID()
	i.links = append(where(i.links, func(old link) bool {
		sameFamily := old.subnet == nil || l.subnet == nil || old.is4() == l.is4()
		return old.mode != modeLinkUp && (old.mode != modeDHCP || !sameFamily)
	}), l)
	if r.flag("default_gateway") {
		r.node.setGateway(l)
	}
	// Only these modes save the interface, and so lose the link under a bridge.
	if l.mode == modeStatic || l.mode == modeLinkUp || i.joins() {
		r.node.settle()
	}
	return nil
}

func (s *Server) unlinkSubnet(r *request, i *nic) error {
	kept := where(i.links, func(l link) bool { return strconv.Itoa(l.id) != r.get("id") })
	if len(kept) == len(i.links) {
		return badLink("id", r.get("id"), i.links)
	}
	i.links = kept
	s.ensureLinkUp(i)
	r.node.settle()
	return nil
}

func badLink(field, ref string, valid []link) error {
	ids := each(valid, func(l link) string { return "'" + strconv.Itoa(l.id) + "'" })
	return invalid(field, "'%s' is not a valid %s.  It should be one of: %s.", ref, field, strings.Join(ids, ", "))
}

func (s *Server) setDefaultGateway(r *request, i *nic) error {
	usable := where(i.links, link.hasGateway)
	if len(usable) == 0 {
		return invalid(noField, "This interface has no usable gateways.")
	}
	ref := r.get("link_id")
	chosen := where(usable, func(l link) bool { return ref == "" || ref == strconv.Itoa(l.id) })
	if len(chosen) == 0 {
		return badLink("link_id", ref, usable)
	}
	for _, l := range slices.Backward(chosen) {
		r.node.setGateway(l)
	}
	return nil
}

func (s *Server) clearGateways(r *request) error {
	r.node.gateway4, r.node.gateway6 = 0, 0
	return nil
}

func (n *node) setGateway(l link) {
	if l.is4() {
		n.gateway4 = l.id
	} else {
		n.gateway6 = l.id
	}
}

func (n *node) links() (links []link) {
	for _, i := range n.nics {
		links = append(links, i.links...)
	}
	return links
}

func (n *node) forgetLostGateways() {
	for _, id := range []*int{&n.gateway4, &n.gateway6} {
		if !slices.ContainsFunc(n.links(), func(l link) bool { return l.id == *id }) {
			*id = 0
		}
	}
}

// gatewayIP is the chosen link's gateway. With none chosen MAAS picks one, and
// prefers a VLAN with DHCP.
func (n *node) gatewayIP(chosen int, is4 bool) (ip string) {
	best := 0
	for _, l := range n.links() {
		if !l.hasGateway() || l.is4() != is4 {
			continue
		}
		rank := 1
		switch {
		case l.id == chosen:
			rank = 3
		case l.mode == modeDHCP:
			rank = 0
		case l.subnet.vlan.dhcp:
			rank = 2
		}
		if rank > best {
			best, ip = rank, l.subnet.gateway.String()
		}
	}
	return ip
}
