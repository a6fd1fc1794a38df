package maas

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

const (
	powerIsOn    = "on"
	powerIsOff   = "off"
	powerUnknown = "unknown"
	// maasUser is the IPMI account that commissioning makes.
	maasUser = "maas"

	advice = "  Check BMC configuration and try again."
)

// switchable is false when only a person can switch the machine.
func (n *node) switchable() bool { return n.bmc != nil && n.bmc.kind != manual }

func hostOf(params map[string]string) string {
	address := cmp.Or(params[powerAddress], params["power_query_uri"])
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Hostname()
}

func passwordOf(params map[string]string) string {
	return cmp.Or(params["power_token"], params[powerPass], params["password"], params["key"])
}

// logIn finds the server that a row's power settings reach, or says why none.
func (s *Server) logIn(n *node) (server rack.Server, failure string) {
	params := n.powerParameters()
	server, ok := s.rack.ByBMC(hostOf(params), cmp.Or(params["node_id"], params["power_id"], params["instance_name"]))
	b, password := server.BMC, passwordOf(params)
	user, hasUser := params[powerUser]
	switch {
	case !ok || b.Dead || b.Type != n.bmc.kind:
		return server, "Could not contact node's BMC: Connection timed out while performing power action." +
			"  Check BMC configuration and connectivity and try again."
	case user == maasUser && b.MAASPassword != "" && password == b.MAASPassword:
		return server, ""
	case hasUser && user != b.User && params["power_token"] == "":
		return server, "Could not authenticate to node's BMC: Incorrect username." + advice
	case password != b.Password:
		return server, "Could not authenticate to node's BMC: Incorrect password." + advice
	}
	return server, ""
}

// reach fails as MAAS does, which depends on what it knows of the way to the BMC.
func (s *Server) reach(n *node) (rack.Server, error) {
	server, failure := s.logIn(n)
	if failure == "" {
		n.bmc.routable = true
		return server, nil
	}
	status := http.StatusInternalServerError
	switch boot := n.bootNIC(); {
	case n.bmc.routable:
	case boot != nil && boot.vlan != nil && boot.vlan.dhcp:
		failure = "Error determining BMC task queue for machine " + n.id
	default:
		status, failure = http.StatusServiceUnavailable, "No rack controllers can access the BMC of node "+n.hostname
	}
	return server, s.powerFailure(n, status, failure)
}

func (s *Server) powerFailure(n *node, status int, text string) error {
	if s.settings.EchoPowerPassword {
		params := n.powerParameters()
		text += fmt.Sprintf(" (command: %s -h %s -p %s)", n.bmc.kind, hostOf(params), passwordOf(params))
	}
	s.log(n, levelWarning, "Failed to query node's BMC", text)
	return refuse(status, "%s", text)
}

// switchPower does nothing to a machine that is not switchable.
func (s *Server) switchPower(n *node, on bool) error {
	if !n.switchable() {
		return nil
	}
	server, err := s.reach(n)
	if err != nil {
		return err
	}
	if f := s.faults[server.Index]; on && f.PowerOnFails || !on && f.PowerOffFails {
		return s.powerFailure(n, http.StatusInternalServerError, "Failed to complete power action: The BMC refused the command.")
	}
	if on {
		s.log(n, levelInfo, "Powering on", "")
		if n.status.in(Commissioning, DiskErasing, Releasing) {
			s.rack.Netboot(server.Index)
		} else {
			s.rack.PowerOn(server.Index)
		}
		n.powerState = powerIsOn
	} else {
		s.log(n, levelInfo, "Powering off", "")
		s.rack.PowerOff(server.Index)
		n.powerState = powerIsOff
	}
	return nil
}

// netboot power-cycles a machine that MAAS believes to be on, and starts any other.
func (s *Server) netboot(n *node) error {
	if n.powerState == powerIsOn {
		if err := s.switchPower(n, false); err != nil {
			return err
		}
	}
	return s.switchPower(n, true)
}

// halt is the machine shutting itself down, which needs no BMC.
func (s *Server) halt(n *node, server rack.Server) {
	s.rack.PowerOff(server.Index)
	if n.switchable() {
		n.powerState = powerIsOff
	}
}

func (s *Server) queryPowerState(r *request) (reply, error) {
	n := r.node
	switch {
	case n.bmc == nil:
		return reply{}, refuse(http.StatusServiceUnavailable, "No BMC is defined.  Cannot power control node.")
	case !n.switchable():
		n.powerState = powerUnknown
	default:
		server, err := s.reach(n)
		if err != nil {
			return reply{}, err
		}
		if n.powerState = powerIsOff; server.On {
			n.powerState = powerIsOn
		}
	}
	return respond(struct {
		State string `json:"state"`
	}{n.powerState})
}

func (s *Server) powerOn(r *request) error {
	switch {
	case r.node.owner == "":
		return conflict("Can't start node: it hasn't been allocated.")
	case r.node.status == Allocated:
		return s.deploy(r)
	}
	r.postCommit = func() error { return s.switchPower(r.node, true) }
	return nil
}

func (s *Server) powerOff(r *request) (reply, error) {
	if !r.node.switchable() {
		return respond((*nodeJSON)(nil))
	}
	r.postCommit = func() error { return s.switchPower(r.node, false) }
	return s.readNode(r)
}

// configureBMC is the commissioning script that swaps the stored IPMI
// credentials for an account of MAAS's own.
func (s *Server) configureBMC(n *node, server rack.Server) {
	if server.BMC.Type != ipmi || n.powerType() != ipmi && n.bmc != nil {
		return
	}
	password := randomText(16)
	s.rack.Update(server.Index, func(v *rack.Server) { v.BMC.MAASPassword = password })
	f := powerForm(ipmi, map[string]string{powerAddress: server.BMC.Address, powerUser: maasUser, powerPass: password})
	kind, params := n.readPower(f, problems{})
	if s.setPower(n, kind, params) == nil {
		n.bmc.routable = true
	}
}
