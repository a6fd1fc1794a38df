package maas

import (
	"net/url"
	"slices"
	"strings"
)

// bmc is a BMC row, which machines behind one chassis share.
type bmc struct {
	kind   string
	params map[string]string
	// key is what makes the row unique; it is empty for manual power.
	key   string
	users int
	// routable is true once a rack controller has reached the BMC.
	routable bool
	host     *vmHost
}

// splitPower makes the BMC row for some parameters, and returns the rest.
func splitPower(kind string, params map[string]string) (row *bmc, own map[string]string) {
	row, own = &bmc{kind: kind, params: map[string]string{}}, map[string]string{}
	identity := url.Values{}
	for name, value := range params {
		known := driverFor(kind).setting(name)
		if known == nil || known.own {
			own[name] = value
			continue
		}
		if row.params[name] = value; !known.secret {
			identity.Set(name, value)
		}
	}
	if kind != manual {
		row.key = kind + "?" + identity.Encode()
	}
	return row, own
}

func (s *Server) setPower(n *node, kind string, params map[string]string) error {
	want, own := splitPower(kind, params)
	twin, d := s.bmcs[want.key], driverFor(kind)
	switch {
	case kind == "":
		s.leaveBMC(n)
	case strings.Contains(params[powerAddress], "/") && !d.takesURL():
		return serverError("IPAddress() does not support netmasks or subnet prefixes! See documentation for details.")
	case twin != nil && twin != n.bmc && (!d.chassis || n.powerType() == kind):
		// Only a change of type looks for a row to share, so the unique index objects.
		return errTryAgain
	case twin != nil && twin != n.bmc:
		// The row keeps its password, and the machine's is ignored.
		s.leaveBMC(n)
		n.bmc = twin
		twin.users++
	case n.powerType() == kind:
		delete(s.bmcs, n.bmc.key)
		n.bmc.routable = n.bmc.routable && hostOf(want.params) == hostOf(n.bmc.params)
		n.bmc.key, n.bmc.params = want.key, want.params
	default:
		s.leaveBMC(n)
		n.bmc, want.users = want, 1
	}
	if n.bmc != nil && n.bmc.key != "" {
		s.bmcs[n.bmc.key] = n.bmc
	}
	n.powerParams = own
	return nil
}

func (s *Server) leaveBMC(n *node) {
	if n.bmc == nil {
		return
	}
	if n.bmc.users--; n.bmc.users == 0 && n.bmc.host == nil {
		delete(s.bmcs, n.bmc.key)
	}
	n.bmc = nil
}

// vmHost is a BMC row that MAAS also composes and destroys VMs through.
type vmHost struct {
	id   int
	name string
	bmc  *bmc
	// on is the machine that it runs on, if MAAS knows that.
	on *node
}

func (h *vmHost) ref() namedJSON { return namedJSON{h.id, h.name, uri("pods/%d/", h.id)} }

func (n *node) vmHostName() string {
	if n.bmc == nil || n.bmc.host == nil {
		return ""
	}
	return n.bmc.host.name
}

func (s *Server) listVMHosts(*request) (reply, error) {
	type vmHostJSON struct {
		namedJSON
		Type string `json:"type"`
		Host struct {
			SystemID   *string `json:"system_id"`
			Incomplete bool    `json:"__incomplete__"`
		} `json:"host"`
	}
	return respond(each(s.vmHosts, func(h *vmHost) vmHostJSON {
		out := vmHostJSON{namedJSON: h.ref(), Type: h.bmc.kind}
		if out.Host.Incomplete = true; h.on != nil {
			out.Host.SystemID = &h.on.id
		}
		return out
	}))
}

// removeVMHosts takes the VM hosts on a machine away, guests and all, if forced.
func (s *Server) removeVMHosts(n *node, force bool) error {
	hosted := where(s.vmHosts, func(h *vmHost) bool { return h.on == n })
	if len(hosted) > 0 && !force {
		names := each(hosted, func(h *vmHost) string { return h.name })
		return badRequest("The following VM hosts must be removed first: %s", strings.Join(names, ", "))
	}
	for _, h := range hosted {
		for _, guest := range s.allNodes() {
			if guest.bmc == h.bmc {
				s.edit(guest, func() { s.remove(guest) })
			}
		}
		delete(s.bmcs, h.bmc.key)
	}
	s.vmHosts = slices.DeleteFunc(s.vmHosts, func(h *vmHost) bool { return h.on == n })
	return nil
}
