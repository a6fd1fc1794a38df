package maas

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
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
	// exitError is all that MAAS learns from a driver that fails.
	exitError = "ExitError: exit status 1"
)

// switchable is false when only a person can switch the machine.
func (n *node) switchable() bool { return n.bmc != nil && n.bmc.kind != manual }

func hostOf(params map[string]string) string {
	address := cmp.Or(params[powerAddress], params["power_query_uri"], params["os_authurl"], params["shelf_host"])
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
	return cmp.Or(params["power_token"], params["power_token_secret"], params[powerPass], params["os_password"], params["password"], params["key"], params["shelf_pin"])
}

// passwordless is true of the PDUs, which MAAS drives with a fixed SNMP community.
func passwordless(powerType string) bool {
	return first(driverFor(powerType).settings, func(s *setting) bool { return s.secret }) == nil
}

// logIn finds the server that a row's power settings reach.
func (s *Server) logIn(n *node) (server rack.Server, ok bool) {
	params := n.powerParameters()
	server, ok = s.rack.ByBMC(hostOf(params), params[driverFor(n.bmc.kind).instance()])
	b, password := server.BMC, passwordOf(params)
	user := params[powerUser]
	switch {
	case !ok || b.Dead || b.Type != n.bmc.kind:
		return server, false
	case passwordless(b.Type):
		return server, true
	case user == maasUser && b.MAASPassword != "" && password == b.MAASPassword:
		return server, true
	default:
		return server, password == b.Password && (user == b.User || params["power_token"] != "" || driverFor(b.Type).setting(powerUser) == nil)
	}
}

// reach fails as MAAS does, which depends on what it knows of the way to the BMC.
func (s *Server) reach(n *node) (rack.Server, error) {
	server, ok := s.logIn(n)
	if ok {
		n.bmc.routable = true
		return server, nil
	}
	ip, _ := netip.ParseAddr(hostOf(n.bmc.params))
	switch boot := n.bootNIC(); {
	case n.bmc.routable || s.pxeSubnet().cidr.Contains(ip):
		return server, s.powerFailure(n, http.StatusInternalServerError, exitError)
	case boot != nil && boot.vlan != nil && boot.vlan.dhcp:
		return server, s.powerFailure(n, http.StatusInternalServerError, "Error determining BMC task queue for machine "+n.id)
	default:
		return server, s.powerFailure(n, http.StatusServiceUnavailable, "No rack controllers can access the BMC of node "+n.hostname)
	}
}

// powerFailure logs no event for a driver's bare exit status.
func (s *Server) powerFailure(n *node, status int, text string) error {
	if s.settings.EchoPowerPassword {
		params := n.powerParameters()
		text += fmt.Sprintf(" (command: %s -h %s -p %s)", n.bmc.kind, hostOf(params), passwordOf(params))
	}
	if text != exitError {
		s.log(n, levelWarning, "Failed to query node's BMC", text)
	}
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
		return s.powerFailure(n, http.StatusInternalServerError, exitError)
	}
	if on {
		if n.status.in(Commissioning, Testing, Deploying, DiskErasing, Releasing, EnteringRescue) {
			s.rack.Netboot(server.Index)
		} else {
			s.rack.PowerOn(server.Index)
		}
		n.powerState = powerIsOn
	} else {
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

// halt is the machine shutting itself down. The stored state stays "on" until
// someone asks, or MAAS next polls the BMC.
func (s *Server) halt(n *node, server rack.Server) {
	s.rack.PowerOff(server.Index)
	s.soon(n, func() {
		if n.switchable() {
			if server, ok := s.logIn(n); ok {
				n.storePower(server.On)
			}
		}
	})
}

func (n *node) storePower(on bool) {
	if n.powerState = powerIsOff; on {
		n.powerState = powerIsOn
	}
}

func (s *Server) queryPowerState(r *request) (reply, error) {
	n := r.node
	switch {
	case n.bmc == nil:
		return reply{}, refuse(http.StatusServiceUnavailable, "No BMC is defined.  Cannot power control node.")
	case !driverFor(n.bmc.kind).queryable():
		n.powerState = powerUnknown
	default:
		server, err := s.reach(n)
		if err != nil {
			return reply{}, err
		}
		n.storePower(server.On)
	}
	return respond(struct {
		State string `json:"state"`
	}{n.powerState})
}

// powerOn replaces the stored user data, even with none.
func (s *Server) powerOn(r *request) error {
	n := r.node
	switch {
	case n.owner == "":
		return conflict("Can't start node: it hasn't been allocated.")
	case n.status == Allocated:
		return s.deploy(r)
	}
	n.userData = userDataOf(r.form)
	s.logRequest(r, "User powering up node")
	if n.status == Deployed && n.ephemeral {
		// It is deployed afresh by a workflow, whose failure nobody sees.
		s.log(n, levelInfo, string(Deploying), "")
		s.soon(n, func() { _ = s.switchPower(n, true) })
		return nil
	}
	r.postCommit = func() error { return s.switchPower(n, true) }
	return nil
}

func (s *Server) powerOff(r *request) (reply, error) {
	s.logRequest(r, "User powering down node")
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
	// These replace the stored parameters, and with them what makes the BMC row unique.
	params := map[string]string{
		powerAddress: server.BMC.Address, powerUser: maasUser, powerPass: password, "k_g": "", "mac_address": server.BMC.MAC,
		"power_driver": "LAN_2_0", "power_boot_type": "auto", "cipher_suite_id": "3", "privilege_level": "ADMIN",
	}
	if server.Firmware == rack.UEFI {
		params["power_boot_type"] = "efi"
	}
	if s.setPower(n, ipmi, params) == nil {
		n.bmc.routable = true
	}
}
