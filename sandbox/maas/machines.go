package maas

import (
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

var (
	hostnameLabel = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?$`)
	addressLike   = regexp.MustCompile(`^\d{1,3}(-\d{1,3}){3}$`)
)

// onMachine makes a handler of an action whose reply is the machine.
func onMachine(act func(*Server, *request) error) handler {
	return func(s *Server, r *request) (reply, error) {
		if err := act(s, r); err != nil {
			return reply{}, err
		}
		return s.readNode(r)
	}
}

func (s *Server) readNode(r *request) (reply, error) { return respond(s.renderNode(r.node)) }

var listFilters = []string{"id", "hostname", "mac_address", "domain", "zone", "pool", "tags", "agent_name", "status", "owner", "pod"}

func listNodes(kinds ...nodeKind) handler {
	return func(s *Server, r *request) (reply, error) {
		p := problems{}
		for key := range r.form {
			if !slices.Contains(listFilters, key) {
				p.add(key, "No such constraint.")
			}
		}
		for _, mac := range r.form["mac_address"] {
			if _, ok := normalMAC(mac); !ok {
				p.add("mac_address", "'%s' is not a valid MAC address.", mac)
			}
		}
		if zone := r.get("zone"); zone != "" && !slices.Contains(s.names[zones], zone) {
			p.add("zone", "No such zone(s): %s.", zone)
		}
		if unknown := where(r.form["tags"], func(tag string) bool { return !slices.Contains(s.tags, tag) }); len(unknown) > 0 {
			p.add("tags", "No such tag(s): %s.", quoted(unknown))
		}
		if r.has("status") {
			r.choice(p, "status", "any", statusFilters...)
		}
		if err := p.err(); err != nil {
			return reply{}, err
		}
		nodes := where(s.filter(r.form), func(n *node) bool { return slices.Contains(kinds, n.kind) && r.who.may(view, n) })
		return respond(each(nodes, s.renderNode))
	}
}

// filter matches exactly, as MAAS does: a MAC in upper case finds nothing.
func (s *Server) filter(f form) []*node {
	lookUp := func(index map[string]*node, key string) []*node {
		found := each(f[key], func(value string) *node { return index[value] })
		return byCreation(where(found, func(n *node) bool { return n != nil }))
	}
	var nodes []*node
	switch {
	case f.has("mac_address"):
		nodes = lookUp(s.byMAC, "mac_address")
	case f.has("id"):
		nodes = lookUp(s.byID, "id")
	case f.has("hostname"):
		nodes = lookUp(s.byHostname, "hostname")
	default:
		nodes = s.allNodes()
	}
	anyOf := func(key, value string) bool { return !f.has(key) || slices.Contains(f[key], value) }
	is := func(key, value string) bool { return f.get(key) == "" || f.get(key) == value }
	return where(nodes, func(n *node) bool {
		return anyOf("id", n.id) && anyOf("hostname", n.hostname) && anyOf("domain", n.domain) &&
			is("zone", n.zone) && is("pool", n.pool) && is("agent_name", n.agent) && is("owner", n.owner) &&
			is("status", statusFilters[n.status.code()]) && is("pod", n.vmHostName()) &&
			!slices.ContainsFunc(f["tags"], func(tag string) bool { return !slices.Contains(n.tags, tag) })
	})
}

// isRegistered takes a MAC in any spelling, unlike the filter.
func (s *Server) isRegistered(r *request) (reply, error) {
	text, err := r.mandatory("mac_address")
	if err != nil {
		return reply{}, err
	}
	mac, _ := normalMAC(text)
	return respond(s.byMAC[mac] != nil)
}

func normalMAC(text string) (string, bool) {
	mac, err := net.ParseMAC(strings.TrimSpace(text))
	return mac.String(), err == nil && len(mac) == 6
}

func (s *Server) createMachine(r *request) (reply, error) {
	n, err := s.addMachine(r.who, r.form)
	if err != nil {
		return reply{}, err
	}
	r.node = n
	if r.who.admin && (!r.has("commission") || r.flag("commission")) {
		// MAAS ignores a commissioning form that is not valid, and keeps the row.
		_ = s.transact(n, func() error { return s.commission(r) })
	}
	return s.readNode(r)
}

func (s *Server) addMachine(who *account, f form) (*node, error) {
	n, p := s.newNode(machineNode), problems{}
	macs, powerType := f["mac_addresses"], f.get("power_type")
	switch {
	case powerType == ipmi && f.get("architecture") == "":
		macs = nil
	case f.get("architecture") == "":
		return nil, badRequest("No provided architecture!")
	case len(macs) == 0 && powerType != ipmi:
		p.add("mac_addresses", required)
	}
	for _, text := range macs {
		mac, ok := normalMAC(text)
		if !ok {
			p.add("mac_addresses", "'%s' is not a valid MAC address.", text)
		} else if holder := s.byMAC[mac]; holder != nil {
			p.add("mac_addresses", "MAC address %s already in use on %s.", mac, holder.hostname)
		} else if n.card(mac) == nil {
			s.addNIC(n, physical, "eth"+strconv.Itoa(len(n.nics)), mac)
		}
	}
	if p["mac_addresses"] != nil && powerType != ipmi && powerType != "" {
		p.add("power_type", "Can't set power type to %s without network interfaces", powerType)
	}
	if err := s.applyFields(n, who, f, p); err != nil {
		return nil, err
	}
	s.index(n)
	return n, nil
}

func (s *Server) updateMachine(r *request) error {
	return s.applyFields(r.node, r.who, r.form, problems{})
}

func (s *Server) applyFields(n *node, who *account, f form, p problems) error {
	choose := func(key string, c catalog, field *string) {
		if name, ok := c.find(s, f.get(key)); ok {
			*field = name
		} else if f.get(key) != "" && c == domains {
			p.add(key, "Unable to find domain %s", f.get(key))
		} else if f.get(key) != "" {
			p.unknownRow(key)
		}
	}
	choose("domain", domains, &n.domain)
	s.applyHostname(n, f, p)
	f.set("min_hwe_kernel", &n.minKernel)
	if arch := f.get("architecture"); arch == amd64 || arch == "amd64" {
		n.architecture = amd64
	} else if arch != "" {
		p.add("architecture", "'%s' is not a valid architecture.  It should be one of: '%s'.", arch, amd64)
	}
	if who.admin {
		f.set("description", &n.description)
		choose("zone", zones, &n.zone)
		choose("pool", pools, &n.pool)
	}
	powerType, params := n.readPower(f, p)
	if err := p.err(); err != nil {
		return err
	}
	// BMC rows are shared and are not rolled back, so this comes last.
	return s.setPower(n, powerType, params)
}

func (s *Server) applyHostname(n *node, f form, p problems) {
	f.set("hostname", &n.hostname)
	if short, domain, dotted := strings.Cut(n.hostname, "."); dotted {
		n.hostname, n.domain = short, domain
		if !slices.Contains(s.names[domains], domain) {
			p.add("hostname", "Nonexistant domain.")
		}
	}
	switch {
	case n.hostname == "" || addressLike.MatchString(n.hostname):
		adjectives, animals := []string{"able", "brave", "calm", "eager", "fond"}, []string{"crane", "eel", "fox", "gnu", "heron", "ibex", "koi"}
		n.hostname = adjectives[n.serial%len(adjectives)] + "-" + animals[n.serial%len(animals)]
		if s.byHostname[n.hostname] != nil {
			n.hostname += "-" + n.id
		}
	case !hostnameLabel.MatchString(n.hostname):
		p.add("hostname", "Label contains disallowed characters: '%s'.", n.hostname)
	case s.byHostname[n.hostname] != nil:
		p.add("hostname", "Node with this Hostname already exists.")
	}
}

func (s *Server) deleteMachine(r *request) (reply, error) {
	if err := s.removeVMHosts(r.node, r.flag("force")); err != nil {
		return reply{}, err
	}
	s.remove(r.node)
	return noContent()
}

// remove neither powers off nor erases, unless the machine is a VM host's guest.
func (s *Server) remove(n *node) {
	s.deleted = append(s.deleted, s.snapshot(n))
	server, racked := s.hardwareOf(n)
	if n.vmHostName() != "" {
		s.destroyed = append(s.destroyed, n.hostname)
		if racked {
			s.rack.PowerOff(server.Index)
			s.rack.Erase(server.Index, rack.NotErased)
		}
	}
	n.gone, n.job = true, nil
	s.leaveBMC(n)
	if racked && server.On {
		s.enlistSoon(server.Index)
	}
}
