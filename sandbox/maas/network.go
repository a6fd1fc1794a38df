package maas

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	defaultMTU  = 1500
	firstVLANID = 5001
)

// network is the site's fabrics, VLANs and subnets.
type network struct {
	vlans   map[int]*vlan
	subnets []*subnet
	// reserved holds the addresses that users have reserved, with the user's name.
	reserved   map[netip.Addr]string
	lastVLAN   int
	lastFabric int
}

type vlan struct {
	id, fabric, vid int
	dhcp            bool
	// users counts the interfaces on it.
	users int
}

type subnet struct {
	id int
	// name is empty until one is given, and MAAS then shows the CIDR.
	name    string
	cidr    netip.Prefix
	gateway netip.Addr
	vlan    *vlan
	ranges  []ipRange
	// next is where the search for a free address goes on.
	next netip.Addr
}

type ipRange struct {
	id         int
	kind       string
	start, end netip.Addr
}

const dynamic = "dynamic"

func (r ipRange) contains(ip netip.Addr) bool { return !ip.Less(r.start) && !r.end.Less(ip) }

func defaultNetwork() network {
	ip, cidr := netip.MustParseAddr, netip.MustParsePrefix
	untagged, tagged := &vlan{id: firstVLANID, dhcp: true}, &vlan{id: firstVLANID + 1, vid: 100}
	// Automatic addresses start high, clear of the static ones that people pick.
	return network{
		vlans:    map[int]*vlan{untagged.id: untagged, tagged.id: tagged},
		lastVLAN: tagged.id,
		reserved: map[netip.Addr]string{},
		subnets: []*subnet{
			{
				id: 1, cidr: cidr("198.19.0.0/16"), gateway: ip("198.19.0.1"), vlan: untagged, next: ip("198.19.128.1"),
				ranges: []ipRange{{1, dynamic, ip("198.19.240.0"), ip("198.19.255.254")}},
			},
			{id: 2, cidr: cidr("2001:db8:19::/64"), gateway: ip("2001:db8:19::1"), vlan: untagged, next: ip("2001:db8:19:0:1::")},
			{id: 3, cidr: cidr("203.0.113.0/24"), gateway: ip("203.0.113.1"), vlan: tagged, next: ip("203.0.113.128")},
		},
	}
}

func (w *network) pxeSubnet() *subnet { return w.subnets[0] }

// addFabric returns the untagged VLAN of a new fabric.
func (w *network) addFabric() *vlan {
	w.lastVLAN++
	w.lastFabric++
	v := &vlan{id: w.lastVLAN, fabric: w.lastFabric}
	w.vlans[v.id] = v
	return v
}

// isBare is true of a fabric that commissioning made up, which has no subnet.
func (v *vlan) isBare() bool { return v.fabric != 0 }

// dropIfUnused deletes the bare fabric that an interface has just left, as MAAS
// does, so that there is no way back to it.
func (w *network) dropIfUnused(v *vlan) {
	if v.isBare() && v.users == 0 {
		delete(w.vlans, v.id)
	}
}

func (w *network) vlanByRef(ref string) *vlan {
	id, err := strconv.Atoi(ref)
	if err != nil {
		return nil
	}
	return w.vlans[id]
}

func (w *network) subnetByRef(ref string) *subnet {
	return first(w.subnets, func(n *subnet) bool { return isRef(strings.TrimPrefix(ref, "cidr:"), n.id, n.cidr.String()) })
}

func (n *subnet) shownName() string { return cmp.Or(n.name, n.cidr.String()) }

func (n *subnet) String() string {
	return fmt.Sprintf("%s:%s(vid=%d)", n.shownName(), n.cidr, n.vlan.vid)
}

type vlanJSON struct {
	ID          int     `json:"id"`
	VID         int     `json:"vid"`
	Name        *string `json:"name"`
	Fabric      string  `json:"fabric"`
	FabricID    int     `json:"fabric_id"`
	MTU         int     `json:"mtu"`
	DHCPOn      bool    `json:"dhcp_on"`
	PrimaryRack *string `json:"primary_rack"`
	Space       string  `json:"space"`
	URI         string  `json:"resource_uri"`
}

func (v *vlan) fabricName() string { return "fabric-" + strconv.Itoa(v.fabric) }

func (v *vlan) render() *vlanJSON {
	if v == nil {
		return nil
	}
	out := &vlanJSON{v.id, v.vid, nil, v.fabricName(), v.fabric, defaultMTU, v.dhcp, nil, "undefined", uri("vlans/%d/", v.id)}
	if v.vid == 0 {
		out.Name = new("untagged")
	}
	if v.dhcp {
		out.PrimaryRack = orNull("rack01")
	}
	return out
}

type subnetJSON struct {
	ID         int          `json:"id"`
	Name       string       `json:"name"`
	CIDR       netip.Prefix `json:"cidr"`
	Gateway    *netip.Addr  `json:"gateway_ip"`
	DNSServers []string     `json:"dns_servers"`
	Managed    bool         `json:"managed"`
	Space      string       `json:"space"`
	VLAN       *vlanJSON    `json:"vlan"`
	URI        string       `json:"resource_uri"`
}

func (n *subnet) render() *subnetJSON {
	if n == nil {
		return nil
	}
	return &subnetJSON{n.id, n.shownName(), n.cidr, orNull(n.gateway), []string{}, true, "undefined", n.vlan.render(), uri("subnets/%d/", n.id)}
}

func (s *Server) listSubnets(*request) (reply, error) {
	return respond(each(s.subnets, (*subnet).render))
}

func (s *Server) readSubnet(r *request) (reply, error) {
	n := s.subnetByRef(r.ids[0])
	if n == nil {
		return reply{}, notFound("Subnet")
	}
	return respond(n.render())
}

// updateSubnet changes only the name, which need not be unique.
func (s *Server) updateSubnet(r *request) (reply, error) {
	n := s.subnetByRef(r.ids[0])
	if n == nil {
		return reply{}, notFound("Subnet")
	}
	n.name = cmp.Or(r.get("name"), n.name)
	return respond(n.render())
}

func (s *Server) readVLAN(r *request) (reply, error) {
	v := s.vlanByRef(r.ids[0])
	if v == nil {
		return reply{}, notFound("VLAN")
	}
	return respond(v.render())
}

func (s *Server) sortedVLANs() []*vlan {
	return slices.SortedFunc(maps.Values(s.vlans), func(a, b *vlan) int {
		return cmp.Or(cmp.Compare(a.fabric, b.fabric), cmp.Compare(a.vid, b.vid))
	})
}

func (s *Server) listVLANs(r *request) (reply, error) {
	vlans := where(s.sortedVLANs(), func(v *vlan) bool { return isRef(r.ids[0], v.fabric, v.fabricName()) })
	if len(vlans) == 0 {
		return reply{}, notFound("Fabric")
	}
	return respond(each(vlans, (*vlan).render))
}

func (s *Server) listFabrics(*request) (reply, error) {
	type fabricJSON struct {
		namedJSON
		VLANs []*vlanJSON `json:"vlans"`
	}
	var fabrics []fabricJSON
	for _, v := range s.sortedVLANs() {
		if v.vid == 0 {
			fabrics = append(fabrics, fabricJSON{namedJSON: namedJSON{v.fabric, v.fabricName(), uri("fabrics/%d/", v.fabric)}})
		}
		last := &fabrics[len(fabrics)-1]
		last.VLANs = append(last.VLANs, v.render())
	}
	return respond(fabrics)
}
