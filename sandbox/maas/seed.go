package maas

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// Seed describes a machine that was there before.
type Seed struct {
	// Server is an index in the rack.
	Server int
	// Status defaults to New, as Terraform leaves a machine: the PXE MAC, the
	// power settings, and no hardware. A machine in a passing status moves on
	// after a phase, unless its Faults hold it.
	Status Status
	// SelfEnlisted makes a New machine as it leaves itself: a random name, its
	// hardware known, and an IPMI account of MAAS's own.
	SelfEnlisted bool
	// Hostname defaults to the server's name, or else to "server-INDEX".
	Hostname                string
	Description, Zone, Pool string
	Tags                    []string
	// Power overrides some of the parameters that reach the server's BMC.
	Power map[string]string
	// Owner holds an allocated machine; the default is the Operator.
	Owner  string
	Locked bool
	// Series is the image of a deployed machine; the default is the site's.
	Series   string
	UserData string
}

// Seed adds a machine at once, and switches and fills its server to match. Like
// the other methods that seed, it panics if MAAS could not be in that state.
func (s *Server) Seed(seed Seed) Machine {
	defer s.lock()()
	server := s.rack.Server(seed.Server)
	f := form{}
	if !seed.SelfEnlisted {
		params := PowerParameters(server.BMC)
		maps.Copy(params, seed.Power)
		f = powerForm(server.BMC.Type, params)
		seed.Hostname = cmp.Or(seed.Hostname, server.Name, fmt.Sprintf("server-%d", server.Index))
	}
	maps.Copy(f, form{
		"hostname": {seed.Hostname}, "architecture": {amd64}, "mac_addresses": {server.PXEMAC()},
		"description": {seed.Description}, "zone": {seed.Zone}, "pool": {seed.Pool},
	})
	n, err := s.addMachine(s.admin, f)
	must(err)
	for _, tag := range seed.Tags {
		s.tags, n.tags = withTag(s.tags, tag, true), withTag(n.tags, tag, true)
	}
	s.edit(n, func() { s.fastForward(n, seed) })
	n.locked, n.commissionings, n.deployments, n.releaseScripts = seed.Locked, 0, 0, nil
	return s.snapshot(n)
}

func must(err error) {
	if err != nil {
		panic("maas: cannot seed: " + err.Error())
	}
}

// fastForward takes a new row down the path that leads to the seed's status.
func (s *Server) fastForward(n *node, seed Seed) {
	want, owner := cmp.Or(seed.Status, StatusNew), cmp.Or(seed.Owner, Operator)
	powerOn := func() {
		if s.rack.PowerOn(seed.Server); n.switchable() {
			n.powerState, n.bmc.routable = powerIsOn, true
		}
	}
	// reach takes steps until the machine is at rest, or has the wanted status.
	reach := func(f Faults) bool {
		for n.job != nil && (n.status != want || want == FailedCommissioning) {
			n.takeStep(s.rack.Server(seed.Server), f)
		}
		if n.switchable() && !seed.SelfEnlisted {
			n.storePower(s.rack.Server(seed.Server).On)
			n.errand = nil
		}
		return n.status == want
	}
	if want == StatusNew && !seed.SelfEnlisted {
		return
	}

	if !seed.SelfEnlisted {
		n.owner = owner
	}
	s.startCommissioning(n, commissioning{enlisting: seed.SelfEnlisted, skipBMC: !seed.SelfEnlisted})
	powerOn()
	if reach(Faults{CommissioningFails: want == FailedCommissioning, TestingFails: want == FailedTesting}) {
		return
	}
	if want == Broken {
		s.setStatus(n, Broken)
		return
	}
	if s.acquire(&request{node: n, who: &account{name: owner}}); want == Allocated {
		return
	}
	must(s.startDeployment(n, form{"distro_series": {seed.Series}, "user_data": {seed.UserData}}))
	must(s.claimAutoAddresses(n))
	// The server is switched on here, since the seed's power settings may not reach it.
	n.job.steps = n.job.steps[1:]
	powerOn()
	if reach(Faults{DeployFails: want == FailedDeployment}) {
		return
	}
	erase := releasing{refs: []string{wipeScript}, switches: map[string]bool{quickErase: true}}
	if want.in(Releasing, FailedReleasing) {
		s.startReleaseScripts(n, Releasing, erase)
	} else {
		s.startReleaseScripts(n, DiskErasing, erase)
	}
	if !reach(Faults{EraseFails: true}) {
		must(fmt.Errorf("no machine gets to be %q", want))
	}
}

// SeedDevice adds a device, which only the list of nodes shows. It holds the
// given addresses, each in one of the site's subnets.
func (s *Server) SeedDevice(hostname, mac string, addresses ...string) {
	s.seedNode(deviceNode, hostname, mac, addresses)
}

// SeedController adds a rack controller, which only the list of nodes shows.
func (s *Server) SeedController(hostname, mac string) { s.seedNode(controllerNode, hostname, mac, nil) }

func (s *Server) seedNode(kind nodeKind, hostname, mac string, addresses []string) {
	defer s.lock()()
	if s.find(hostname) != nil || s.find(mac) != nil {
		must(fmt.Errorf("%s or %s is taken", hostname, mac))
	}
	n := s.newNode(kind)
	n.hostname = hostname
	i := s.addNIC(n, physical, "eth0", mac)
	for _, address := range addresses {
		ip := netip.MustParseAddr(address)
		sub := s.subnetOf(ip)
		if s.inUse(n, ip) {
			must(fmt.Errorf("%s is taken", ip))
		}
		i.vlan, i.links = sub.vlan, append(i.links, link{s.nextID(), modeStatic, sub, ip})
	}
	s.index(n)
}

func (s *Server) subnetOf(ip netip.Addr) *subnet {
	sub := first(s.subnets, func(sub *subnet) bool { return sub.cidr.Contains(ip) })
	if sub == nil {
		must(fmt.Errorf("%s is in no subnet", ip))
	}
	return sub
}

// SeedVMHost registers a VM host. It runs on the machine with the hostname or
// MAC on, or outside MAAS if that is empty. Every machine that is, or later
// gets, behind the virsh or lxd BMC guests is one of its VMs; the zero BMC gives
// a host without any.
func (s *Server) SeedVMHost(name, on string, guests rack.BMC) {
	defer s.lock()()
	if guests.Type == "" {
		guests = rack.BMC{Type: lxd, Address: name + ".invalid"}
	}
	if on != "" && s.find(on) == nil {
		must(notFound("Machine"))
	}
	row, _ := splitPower(new(node).readPower(powerForm(guests.Type, PowerParameters(guests)), problems{}))
	row = cmp.Or(s.bmcs[row.key], row)
	row.host = &vmHost{s.nextID(), name, row, s.find(on)}
	s.bmcs[row.key], s.vmHosts = row, append(s.vmHosts, row.host)
}

// SeedPool adds a resource pool to "default".
func (s *Server) SeedPool(name string) { s.seedName(pools, name) }

// SeedDomain adds a domain to "maas".
func (s *Server) SeedDomain(name string) { s.seedName(domains, name) }

func (s *Server) seedName(c catalog, name string) {
	defer s.lock()()
	s.names[c] = withTag(s.names[c], name, true)
}

// SeedScript uploads a script. A test with the tag "destructive" is one.
func (s *Server) SeedScript(name string, kind ScriptType, tags ...string) {
	defer s.lock()()
	s.scripts = append(s.scripts, &script{name: name, kind: kind, tags: tags})
}

// SeedScriptParameter gives an uploaded script a parameter.
func (s *Server) SeedScriptParameter(name string, p ScriptParameter) {
	defer s.lock()()
	uploaded := first(s.scripts, func(c *script) bool { return c.name == name })
	if uploaded == nil {
		panic("maas: cannot seed: no script is named " + name)
	}
	uploaded.parameters = append(uploaded.parameters, p)
}

// SeedImage uploads a custom image that boots with the kernel of base, such as "ubuntu/noble".
func (s *Server) SeedImage(name, base string) {
	defer s.lock()()
	s.images = append(s.images, &image{os: custom, series: name, base: base})
}
