package maas

import (
	"cmp"
	"fmt"
	"time"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// job is the phase that a machine is in. Its steps share one Phase, and are
// dropped if the machine's status changes first.
type job struct {
	steps []step
	// onSilence is the status after NodeTimeout without a word from the server.
	// Release scripts have none: MAAS waits for ever.
	onSilence Status

	pause   time.Duration
	ticking bool
}

// step is something that the server reports, and so needs it running.
type step struct {
	run func(rack.Server, Faults)
	// hangs says whether a fault holds the step back; it may be nil.
	hangs func(Faults) bool
	// byMAAS steps need no server.
	byMAAS bool
}

func reported(run func()) step { return step{run: func(rack.Server, Faults) { run() }} }

func byMAAS(run func()) step { return step{run: reported(run).run, byMAAS: true} }

// pxeBoot is the server fetching an image for that purpose.
func (s *Server) pxeBoot(n *node, purpose string) step {
	return reported(func() { s.notePXEBoot(n, purpose) })
}

// notePXEBoot learns nothing of a row that had no MAC when the server asked.
func (s *Server) notePXEBoot(n *node, purpose string) {
	server, _ := s.hardwareOf(n)
	card := n.card(server.PXEMAC())
	if card == nil {
		return
	}
	s.log(n, levelDebug, "PXE Request", purpose)
	s.log(n, levelInfo, "Performing PXE boot", "")
	n.bootMAC, card.vlan = card.mac, cmp.Or(card.vlan, s.pxeSubnet().vlan)
	if n.bootMethod = "pxe"; server.Firmware == rack.UEFI {
		n.bootMethod = "uefi"
	}
}

func (s *Server) begin(n *node, onSilence Status, steps ...step) {
	n.job = &job{steps: steps, onSilence: onSilence, pause: s.phase / time.Duration(len(steps))}
	s.tick(n)
}

func (s *Server) tick(n *node) {
	j := n.job
	if j == nil || j.ticking {
		return
	}
	j.ticking = true
	s.after(j.pause, func() {
		if j.ticking = false; n.job != j {
			return
		}
		if s.advance(n) {
			s.tick(n)
		} else if s.silent(n) {
			s.expire(n, j)
		}
	})
}

func (s *Server) silent(n *node) bool {
	server, _ := s.hardwareOf(n)
	return !server.On || s.faults[server.Index].NeverNetboots
}

// advance takes the machine's next step, if nothing holds it back.
func (s *Server) advance(n *node) bool {
	if n.job == nil {
		return false
	}
	server, _ := s.hardwareOf(n)
	next, faults := n.job.steps[0], s.faults[server.Index]
	if !next.byMAAS && s.silent(n) || next.hangs != nil && next.hangs(faults) {
		return false
	}
	s.edit(n, func() { n.takeStep(server, faults) })
	return true
}

func (n *node) takeStep(server rack.Server, f Faults) {
	j := n.job
	next := j.steps[0]
	if j.steps = j.steps[1:]; len(j.steps) == 0 {
		n.job = nil
	}
	next.run(server, f)
}

func (s *Server) expire(n *node, j *job) {
	if j.onSilence == "" {
		return
	}
	timeout := s.settings.NodeTimeout
	s.after(timeout, func() {
		if n.job == j && s.silent(n) {
			s.fail(n, j.onSilence, timedOut, fmt.Sprintf("Node operation '%s' timed out after %d minutes.", n.status, max(1, int(timeout.Minutes()))))
		}
	})
}

// soon has MAAS do something a phase from now, whatever the machine's status is
// by then. It replaces the errand before it.
func (s *Server) soon(n *node, errand func()) {
	n.errand = &errand
	s.after(s.phase, func() {
		if n.errand == &errand {
			s.runErrand(n)
		}
	})
}

func (s *Server) runErrand(n *node) bool {
	errand := n.errand
	if n.errand = nil; errand == nil || n.gone {
		return false
	}
	s.edit(n, *errand)
	return true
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
		if !server.On || server.PXEMAC() == "" || s.faults[index].NeverNetboots || s.rowOf(server) != nil {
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
