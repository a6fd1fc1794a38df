package maas

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// releasing is what one release was asked to run.
type releasing struct {
	// refs are names and tags. MAAS counts them, not the scripts that they find.
	refs []string
	// switches are the wipe script's parameters.
	switches map[string]bool
	form     form
}

// readReleasing gives the wipe script the parameters that are true. If none is,
// erase=true gives it both as false; only naming the script gives it neither.
func (s *Server) readReleasing(f form) (releasing, error) {
	p := problems{}
	c := releasing{s.scriptRefs(p, f, "scripts", ReleaseScript, "none"), map[string]bool{}, f}
	if (f.flag("erase") || f.flag(secureErase) || f.flag(quickErase)) && !slices.Contains(c.refs, wipeScript) {
		c.refs = append(c.refs, wipeScript)
	}
	for _, name := range []string{secureErase, quickErase} {
		if f.flag(name) || f.flag(wipeScript+"_"+name) {
			c.switches[name] = true
		}
	}
	if len(c.switches) == 0 && f.flag("erase") {
		c.switches = map[string]bool{secureErase: false, quickErase: false}
	}
	if s.settings.EraseOnRelease {
		c.refs = append(c.refs, wipeScript)
		c.switches = map[string]bool{secureErase: s.settings.SecureErase, quickErase: s.settings.QuickErase}
	}
	return c, p.err()
}

func (s *Server) release(r *request) error {
	n := r.node
	c, err := s.readReleasing(r.form)
	switch {
	case err != nil:
		return err
	case n.status.in(Ready, Releasing):
		return nil
	case !n.status.releasable():
		return conflict("Machine cannot be released in its current state ('%s').", n.status)
	}
	if err := s.removeVMHosts(n, r.flag("force")); err != nil {
		return err
	}
	if len(c.refs) == 0 {
		s.logRequest(r, "User releasing node")
		r.postCommit = s.startRelease(n)
		return nil
	}

	status, failure, event := Releasing, FailedReleasing, "User releasing node"
	if slices.Equal(c.refs, []string{wipeScript}) {
		status, failure, event = DiskErasing, FailedDiskErasing, "User erasing disk"
	}
	s.logRequest(r, event)
	before := n.status
	s.startReleaseScripts(n, status, c)
	r.postCommit = func() error {
		err := s.netbootOrRevert(n, before)
		if err != nil {
			s.setStatus(n, failure)
		}
		return err
	}
	return nil
}

// releaseMachines takes no parameter of an erase, and answers with the IDs of
// those that it released.
func (s *Server) releaseMachines(r *request) (reply, error) {
	ids := slices.Compact(sorted(r.form["machines"]))
	if unknown := where(ids, func(id string) bool { return s.byID[id] == nil || s.byID[id].kind != machineNode }); len(unknown) > 0 {
		return reply{}, badRequest("Unknown machine(s): %s.", strings.Join(unknown, ", "))
	}
	var refused []string
	for _, id := range ids {
		switch n := s.byID[id]; {
		case !r.who.may(edit, n):
			return reply{}, errForbidden
		case n.status != Ready && !n.status.releasable():
			refused = append(refused, fmt.Sprintf("%s ('%s')", id, n.status))
		}
	}
	if len(refused) > 0 {
		return reply{}, conflict("Machine(s) cannot be released in their current state: %s.", strings.Join(refused, ", "))
	}
	ids = where(ids, func(id string) bool { return s.byID[id].status != Ready })
	for _, id := range ids {
		one := &request{form: form{"comment": r.form["comment"]}, who: r.who, node: s.byID[id]}
		if err := s.transact(one.node, func() error { return s.release(one) }); err != nil {
			return reply{}, err
		}
		if err := one.afterCommit(); err != nil {
			return reply{}, err
		}
	}
	return respond(list(ids))
}

func (s *Server) startReleaseScripts(n *node, status Status, c releasing) {
	set := s.startScripts(n, ReleaseScript, s.scriptsFor(ReleaseScript, c.refs), c.form)
	if wipe := set.result(wipeScript); wipe != nil {
		wipe.switches = maps.Clone(c.switches)
	}
	// In Disk erasing MAAS throws away what the machine uploads.
	keep := func(result *scriptResult, to scriptStatus, output string) {
		if status == Releasing && result.status != to {
			s.setResult(n, result, to, output)
		}
	}
	run := func(server rack.Server, f Faults) {
		allPassed := true
		for _, result := range set.results {
			keep(result, running, "")
			n.releaseScripts = append(n.releaseScripts, result.name)
			output, ok := "", !f.ReleaseScriptFails
			if result.name == wipeScript {
				output, ok = s.wipe(n, server, result.switches, f)
			}
			keep(result, map[bool]scriptStatus{true: passed, false: failed}[ok], output)
			allPassed = allPassed && ok
		}
		s.endReleaseScripts(n, allPassed)
	}
	boot := reported(func() {
		s.notePXEBoot(n, "commissioning")
		if len(set.results) > 0 {
			keep(set.results[0], running, "")
		}
	})
	s.setStatus(n, status)
	s.begin(n, "", boot, step{run: run, hangs: func(f Faults) bool { return f.EraseHangs }}, step{run: func(server rack.Server, _ Faults) {
		s.log(n, levelDebug, "User releasing node", "")
		// The machine shuts itself down, and MAAS finishes when it sees it off.
		s.rack.PowerOff(server.Index)
		if s.startRelease(n) != nil {
			s.finishReleaseWhenOff(n)
		}
	}})
}

func (s *Server) endReleaseScripts(n *node, allPassed bool) {
	switch {
	case allPassed && n.status == DiskErasing:
		s.log(n, levelInfo, "Disks erased", "")
	case allPassed:
		s.log(n, levelInfo, "Release scripts executed successfully.", "")
	case n.status == DiskErasing:
		s.fail(n, FailedDiskErasing, failed, "Failed to erase disks.")
	default:
		s.fail(n, FailedReleasing, failed, "Failed to release machine.")
	}
}

// startRelease trusts the stored power state. It returns the power action, if
// one is needed.
func (s *Server) startRelease(n *node) (powerOff func() error) {
	before := n.status
	n.agent, n.os, n.series, n.kernel, n.leased = "", "", "", "", false
	s.setStatus(n, Releasing)
	s.log(n, levelInfo, string(Releasing), "")
	if n.powerState == powerIsOff || !n.switchable() {
		s.finishRelease(n)
		return nil
	}
	return func() error {
		if err := s.switchPower(n, false); err != nil {
			s.setStatus(n, before)
			return err
		}
		s.finishReleaseWhenOff(n)
		return nil
	}
}

func (s *Server) finishReleaseWhenOff(n *node) {
	s.begin(n, "", byMAAS(func() {
		n.powerState = powerIsOff
		s.finishRelease(n)
	}))
}

func (s *Server) finishRelease(n *node) {
	n.freeAutoAddresses()
	for _, bridge := range where(n.nics, func(i *nic) bool { return i.acquired }) {
		n.parents(bridge)[0].links, bridge.links = bridge.links, nil
		n.removeNIC(bridge)
	}
	if n.current(CommissioningScript).status() == passed {
		s.setStatus(n, Ready)
	} else {
		s.setStatus(n, StatusNew)
	}
	n.owner, n.annotations, n.hwSync = "", nil, false
	s.log(n, levelInfo, "Released", "")
}
