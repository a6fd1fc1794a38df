package maas

import (
	"fmt"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// job is the phase that a machine is in. It ends one Phase after the server is
// on and no fault holds it, unless the machine's status changes first.
type job struct {
	hangs func(Faults) bool
	end   func(rack.Server, Faults)
	// onSilence is the status after NodeTimeout with the server off. Erasing
	// has none: it waits for ever.
	onSilence Status
	ticking   bool
}

func (s *Server) begin(n *node, j *job) {
	n.job = j
	s.tick(n)
}

func (s *Server) tick(n *node) {
	j := n.job
	if j == nil || j.ticking {
		return
	}
	j.ticking = true
	s.after(s.phase, func() {
		if j.ticking = false; n.job != j {
			return
		}
		server, _ := s.hardwareOf(n)
		faults := s.faults[server.Index]
		switch {
		case !server.On:
			s.expire(n, j)
		case !j.hangs(faults):
			n.job = nil
			s.edit(n, func() { j.end(server, faults) })
		}
	})
}

func (s *Server) expire(n *node, j *job) {
	if j.onSilence == "" {
		return
	}
	timeout := s.settings.NodeTimeout
	s.after(timeout, func() {
		if server, _ := s.hardwareOf(n); n.job == j && !server.On {
			n.endScripts(timedOut)
			s.fail(n, j.onSilence, fmt.Sprintf("Node operation '%s' timed out after %d minutes.", n.status, max(1, int(timeout.Minutes()))))
		}
	})
}

// booted is a server asking the network what to boot.
func (s *Server) booted(index int) {
	if n := s.rowOf(s.rack.Server(index)); n != nil {
		s.tick(n)
	} else {
		s.enlistSoon(index)
	}
}

// enlistSoon lets a server that is still on and unknown a phase from now add itself.
func (s *Server) enlistSoon(index int) {
	s.after(s.phase, func() {
		server := s.rack.Server(index)
		if !server.On || server.PXEMAC() == "" || s.rowOf(server) != nil {
			return
		}
		n, err := s.addMachine(s.user, form{"architecture": {amd64}, "mac_addresses": macsOf(server)})
		if err == nil {
			s.edit(n, func() { s.startCommissioning(n, commissioning{enlisting: true}) })
		}
	})
}

func macsOf(server rack.Server) []string {
	return each(server.NICs, func(card rack.NIC) string { return card.MAC })
}
