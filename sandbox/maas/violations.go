package maas

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Violations lists every call received that destroys, falsifies or invents the
// record of a physical NIC or disk, whether or not it then succeeded.
func (s *Server) Violations() []string {
	defer s.lock()()
	return slices.Clone(s.violations)
}

func (s *Server) noteViolation(t target, f form) {
	if len(t.ids) == 0 || s.byID[t.ids[0]] == nil {
		return
	}
	n := s.byID[t.ids[0]]
	if harm := harmOf(n, t, f); harm != "" {
		s.violations = append(s.violations, fmt.Sprintf("%s on %s: %s", t.name(), n.hostname, harm))
	}
}

func harmOf(n *node, t target, f form) string {
	var record string
	var identity []string
	switch {
	case t.op == "create_physical", t.name() == "POST "+disksPath:
		return "invents hardware"
	case t.op == "restore_networking_configuration", t.op == "restore_default_configuration":
		return "replays the last hardware report"
	case t.pattern == nicPath:
		if i := n.nicByRef(t.ids[1]); i != nil && i.kind == physical {
			record, identity = "NIC "+i.mac, []string{"mac_address"}
		}
	case t.pattern == diskPath:
		if d := n.diskByRef(t.ids[1]); d != nil && d.isPhysical() {
			record, identity = "disk "+d.name, []string{"serial", "model", "id_path", "size"}
		}
	}
	sent := where(identity, f.has)
	switch {
	case record != "" && t.method == http.MethodDelete:
		return "deletes physical " + record
	case len(sent) > 0 && t.method == http.MethodPut:
		return "overwrites " + strings.Join(sent, ", ") + " of physical " + record
	}
	return ""
}
