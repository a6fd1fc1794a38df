package maas

import (
	"math/big"
	"net/http"
	"net/netip"
	"slices"
)

// holder returns the interface and link of n that have the address.
func (n *node) holder(ip netip.Addr) (*nic, link) {
	for _, i := range n.nics {
		for _, l := range i.links {
			if l.ip == ip {
				return i, l
			}
		}
	}
	return nil, link{}
}

// inUse looks at n too, which the index leaves out while it is edited.
func (s *Server) inUse(n *node, ip netip.Addr) bool {
	own, _ := n.holder(ip)
	return own != nil || s.byIP[ip] != nil || s.reserved[ip] != ""
}

func (s *Server) freeAddress(n *node, sub *subnet) (netip.Addr, error) {
	for start := sub.next; ; {
		ip := sub.next
		if sub.next = ip.Next(); !sub.cidr.Contains(sub.next.Next()) {
			sub.next = sub.cidr.Addr().Next()
		}
		inRange := slices.ContainsFunc(sub.ranges, func(r ipRange) bool { return r.contains(ip) })
		if ip != sub.gateway && !inRange && !s.inUse(n, ip) {
			return ip, nil
		}
		if sub.next == start {
			return netip.Addr{}, refuse(http.StatusServiceUnavailable, "No more IPs available in subnet: %s.", sub.cidr)
		}
	}
}

func (s *Server) claimAutoAddresses(n *node) (err error) {
	for _, i := range n.nics {
		for k, l := range i.links {
			if l.mode != modeAuto || l.ip.IsValid() {
				continue
			}
			if i.links[k].ip, err = s.freeAddress(n, l.subnet); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *node) freeAutoAddresses() {
	for _, i := range n.nics {
		for k, l := range i.links {
			if l.mode == modeAuto {
				i.links[k].ip = netip.Addr{}
			}
		}
	}
}

func (s *Server) addressesIn(sub *subnet) []netip.Addr {
	var ips []netip.Addr
	for ip := range s.byIP {
		if sub.cidr.Contains(ip) {
			ips = append(ips, ip)
		}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return ips
}

func (s *Server) listAddresses(r *request) (reply, error) {
	type summaryJSON struct {
		SystemID string   `json:"system_id"`
		NodeType nodeKind `json:"node_type"`
		FQDN     string   `json:"fqdn"`
		Hostname string   `json:"hostname"`
		Via      string   `json:"via"`
	}
	type addressJSON struct {
		IP netip.Addr `json:"ip"`
		// AllocType is 0 for an automatic address, 1 for a static one, 4 for a reserved one and 6 for a lease.
		AllocType int         `json:"alloc_type"`
		User      string      `json:"user,omitempty"`
		Node      summaryJSON `json:"node_summary,omitzero"`
	}
	sub := s.subnetByRef(r.ids[0])
	if sub == nil {
		return reply{}, notFound("Subnet")
	}
	all := each(s.addressesIn(sub), func(ip netip.Addr) addressJSON {
		n := s.byIP[ip]
		i, l := n.holder(ip)
		out := addressJSON{IP: ip, User: n.owner, Node: summaryJSON{n.id, n.kind, n.fqdn(), n.hostname, i.name}}
		if l.mode == modeStatic {
			out.AllocType = 1
		}
		return out
	})
	for _, n := range s.allNodes() {
		for _, i := range where(n.nics, func(i *nic) bool { return i.lease == sub }) {
			all = append(all, addressJSON{IP: i.leaseIP, AllocType: 6, Node: summaryJSON{n.id, n.kind, n.fqdn(), n.hostname, i.name}})
		}
	}
	for ip, user := range s.reserved {
		if sub.cidr.Contains(ip) {
			all = append(all, addressJSON{IP: ip, AllocType: 4, User: user})
		}
	}
	slices.SortStableFunc(all, func(a, b addressJSON) int { return a.IP.Compare(b.IP) })
	return respond(all)
}

// reserveAddress takes a given address only.
func (s *Server) reserveAddress(r *request) (reply, error) {
	ip, err := netip.ParseAddr(r.get("ip"))
	sub := first(s.subnets, func(sub *subnet) bool { return sub.cidr.Contains(ip) })
	switch {
	case err != nil || sub == nil:
		return reply{}, badRequest("Could not find a subnet for %s.", r.get("ip"))
	case s.inUse(&node{}, ip):
		return reply{}, refuse(http.StatusNotFound, "The IP address %s is already in use.", ip)
	}
	s.reserved[ip] = r.who.name
	return respond(struct {
		IP       netip.Addr  `json:"ip"`
		Type     int         `json:"alloc_type"`
		TypeName string      `json:"alloc_type_name"`
		Subnet   *subnetJSON `json:"subnet"`
		URI      string      `json:"resource_uri"`
	}{ip, 4, "User reserved", sub.render(), uri("ipaddresses/")})
}

// listRangesInUse joins neighbours that have the same purpose.
func (s *Server) listRangesInUse(r *request) (reply, error) {
	type rangeJSON struct {
		Start   netip.Addr `json:"start"`
		End     netip.Addr `json:"end"`
		Count   *big.Int   `json:"num_addresses"`
		Purpose []string   `json:"purpose"`
	}
	sub := s.subnetByRef(r.ids[0])
	if sub == nil {
		return reply{}, notFound("Subnet")
	}
	used := append([]ipRange{{kind: "gateway-ip", start: sub.gateway, end: sub.gateway}}, sub.ranges...)
	for _, ip := range s.addressesIn(sub) {
		if last := &used[len(used)-1]; last.kind == "assigned-ip" && last.end.Next() == ip {
			last.end = ip
		} else {
			used = append(used, ipRange{kind: "assigned-ip", start: ip, end: ip})
		}
	}
	slices.SortFunc(used, func(a, b ipRange) int { return a.start.Compare(b.start) })
	return respond(each(used, func(u ipRange) rangeJSON {
		count := new(big.Int).SetBytes(u.end.Next().AsSlice())
		return rangeJSON{u.start, u.end, count.Sub(count, new(big.Int).SetBytes(u.start.AsSlice())), []string{u.kind}}
	}))
}

func (s *Server) listRanges(*request) (reply, error) {
	type rangeJSON struct {
		ID     int         `json:"id"`
		Type   string      `json:"type"`
		Start  netip.Addr  `json:"start_ip"`
		End    netip.Addr  `json:"end_ip"`
		Subnet *subnetJSON `json:"subnet"`
		URI    string      `json:"resource_uri"`
	}
	var out []rangeJSON
	for _, sub := range s.subnets {
		for _, r := range sub.ranges {
			out = append(out, rangeJSON{r.id, r.kind, r.start, r.end, sub.render(), uri("ipranges/%d/", r.id)})
		}
	}
	return respond(out)
}
