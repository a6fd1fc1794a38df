package maas

import (
	"cmp"
	"maps"
	"slices"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// nodeKind is MAAS's node_type.
type nodeKind int

const (
	machineNode nodeKind = iota
	deviceNode
	controllerNode
)

// node is a row of MAAS's node table with all that hangs on it.
type node struct {
	serial   int // orders nodes by creation
	id       string
	kind     nodeKind
	hostname string
	gone     bool

	description, architecture, minKernel string
	domain, zone, pool                   string
	tags                                 []string

	status, previous Status
	errorText        string
	owner, agent     string
	locked           bool
	job              *job
	errand           *func()

	bmc         *bmc
	powerParams map[string]string // those that are the machine's own
	powerState  string

	os, series, kernel, userData string
	ephemeral, hwSync            bool
	annotations                  map[string]string

	// report is the hardware that the last commissioning saw.
	report  *rack.Server
	reports int
	bootMAC string
	// bootMethod is known once the row has booted from the network.
	bootMethod string
	nics       []*nic
	// gateway4 and gateway6 are link IDs.
	gateway4, gateway6 int

	disks      []*disk
	groups     []*group
	bootDiskID int
	// leased is true from allocation to release, while filesystems are copies.
	leased bool

	results []*scriptSet
	events  []*event

	commissionings, deployments int
	erases                      []rack.Erasure
	releaseScripts              []string
}

func (s *Server) newNode(kind nodeKind) *node {
	n := &node{
		serial: s.nextID(), kind: kind, status: StatusNew, powerState: powerUnknown,
		domain: "maas", zone: "default", pool: "default",
	}
	for n.id == "" || s.byID[n.id] != nil {
		n.id = randomText(6)
	}
	return n
}

// clone copies all that a failed request may have changed in place.
func (n *node) clone() node {
	c := *n
	c.nics = each(n.nics, (*nic).clone)
	c.disks = each(n.disks, (*disk).clone)
	c.groups = slices.Clone(n.groups)
	return c
}

// edit changes a node and keeps the indexes true. While change runs they leave
// the node out, so whatever they find belongs to another.
func (s *Server) edit(n *node, change func()) {
	vlans := map[int]*vlan{}
	for _, i := range n.nics {
		vlans[i.id] = i.vlan
	}
	s.unindex(n)
	change()
	if n.gone {
		return
	}
	s.index(n)
	for _, i := range n.nics {
		if old := vlans[i.id]; old != nil && old != i.vlan {
			s.dropIfUnused(old)
		}
	}
}

// transact is edit with a rollback on error.
func (s *Server) transact(n *node, change func() error) (err error) {
	s.edit(n, func() {
		before, events := n.clone(), len(s.events)
		if err = change(); err != nil {
			*n, s.events = before, s.events[:events]
		}
	})
	return err
}

func (s *Server) index(n *node) {
	s.byID[n.id], s.byHostname[n.hostname] = n, n
	for _, i := range n.nics {
		if i.kind == physical {
			s.byMAC[i.mac] = n
		}
		if i.vlan != nil {
			i.vlan.users++
		}
		for _, l := range i.links {
			if l.ip.IsValid() {
				s.byIP[l.ip] = n
			}
		}
	}
}

func (s *Server) unindex(n *node) {
	delete(s.byID, n.id)
	delete(s.byHostname, n.hostname)
	for _, i := range n.nics {
		if i.kind == physical {
			delete(s.byMAC, i.mac)
		}
		if i.vlan != nil {
			i.vlan.users--
		}
		for _, l := range i.links {
			delete(s.byIP, l.ip)
		}
	}
}

func byCreation(nodes []*node) []*node {
	slices.SortFunc(nodes, func(a, b *node) int { return cmp.Compare(a.serial, b.serial) })
	return slices.Compact(nodes)
}

func (s *Server) allNodes() []*node { return byCreation(slices.Collect(maps.Values(s.byID))) }

// find takes a hostname, a MAC or a system ID.
func (s *Server) find(name string) *node {
	return cmp.Or(s.byHostname[name], s.byMAC[name], s.byID[name])
}

// hardwareOf finds the server that a row stands for. The row's BMC may well
// belong to another.
func (s *Server) hardwareOf(n *node) (rack.Server, bool) {
	for _, i := range n.nics {
		if server, ok := s.rack.ByMAC(i.mac); ok {
			return server, true
		}
	}
	if n.awaitsMAC() {
		return s.rack.ByBMC(hostOf(n.bmc.params), "")
	}
	return rack.Server{}, false
}

func (s *Server) rowOf(server rack.Server) *node {
	for _, card := range server.NICs {
		if n := s.byMAC[card.MAC]; n != nil {
			return n
		}
	}
	for _, n := range s.byID {
		if n.awaitsMAC() && hostOf(n.bmc.params) == server.BMC.Address {
			return n
		}
	}
	return nil
}

// awaitsMAC is true of a row that a booting server will match by its IPMI address.
func (n *node) awaitsMAC() bool { return len(n.nics) == 0 && n.powerType() == ipmi }

// setStatus also ends whatever the machine was busy with.
func (s *Server) setStatus(n *node, status Status) {
	n.job = nil
	if status == n.status {
		return
	}
	change := "From '" + string(n.status) + "' to '" + string(status) + "'"
	if status == Allocated {
		change += " (to " + n.owner + ")"
	}
	// Tests and rescue mode leave the status to return to alone.
	if !n.status.in(Testing, EnteringRescue, FailedEnteringRescue, Rescue, ExitingRescue) {
		n.previous = n.status
	}
	n.status = status
	s.log(n, levelDebug, "Node changed status", change)
}

// fail leaves release scripts open, and gives the others the status scripts.
func (s *Server) fail(n *node, status Status, scripts scriptStatus, reason string) {
	n.errorText = reason
	n.endScripts(scripts, CommissioningScript, TestingScript, installationScript)
	s.log(n, levelError, "Marking node failed", reason)
	s.setStatus(n, status)
}
