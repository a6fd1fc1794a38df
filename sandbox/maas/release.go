package maas

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

func (s *Server) release(r *request) error {
	n, p := r.node, problems{}
	scripts := s.scriptRefs(p, r.form, "scripts", releaseScript)
	switch {
	case len(p) > 0:
		return p.err()
	case n.status.in(Ready, Releasing):
		return nil
	case !n.status.releasable():
		return conflict("Machine cannot be released in its current state ('%s').", n.status)
	}
	if err := s.removeVMHosts(n, r.flag("force")); err != nil {
		return err
	}
	n.endScripts(aborted)

	secure, quick := r.flag("secure_erase"), r.flag("quick_erase")
	asked := r.flag("erase") || secure || quick || slices.Contains(scripts, wipeScript)
	if !asked && !s.settings.EraseOnRelease {
		r.postCommit = s.startRelease(n)
		return nil
	}
	status, failure := DiskErasing, FailedDiskErasing
	if s.settings.EraseOnRelease {
		secure, quick = s.settings.SecureErase, s.settings.QuickErase
		if asked {
			// MAAS lists the script twice, and then no longer sees a plain erase.
			status, failure = Releasing, FailedReleasing
		}
	}
	s.startErase(n, status, failure, secure, quick)
	r.postCommit = func() error {
		err := s.netboot(n)
		if err != nil {
			s.revert(n)
			s.setStatus(n, failure)
		}
		return err
	}
	return nil
}

func (s *Server) startErase(n *node, status, failure Status, secure, quick bool) {
	set := s.startScripts(n, releaseScript, []string{wipeScript})
	s.setStatus(n, status)
	s.log(n, levelInfo, "Erasing disks", "")
	s.begin(n, &job{
		hangs: func(f Faults) bool { return f.EraseHangs },
		end: func(server rack.Server, f Faults) {
			if f.EraseFails {
				s.failScripts(n, set, failure, "Failed to erase disks.")
				return
			}
			how, output := wipe(n, secure, quick, f)
			s.rack.Erase(server.Index, how)
			n.erases = append(n.erases, how)
			set.end(passed, output)
			s.halt(n, server)
			n.forgetDeployment()
			s.setStatus(n, Releasing)
			s.finishRelease(n)
		},
	})
}

// wipe chooses the method as MAAS's script does. Its output is the only sign
// that a secure erase fell back to something weaker.
func wipe(n *node, secure, quick bool, f Faults) (how rack.Erasure, output string) {
	how, done := rack.FullErase, "successfully zeroed."
	switch {
	case secure && !f.NoSecureErase:
		how, done = rack.SecureErase, "successfully securely erased."
	case quick:
		how, done = rack.QuickErase, "successfully quickly wiped."
	}
	names := each(where(n.disks, (*disk).isPhysical), func(d *disk) string { return d.name })
	var out strings.Builder
	fmt.Fprintf(&out, "%s to be wiped.\n", strings.Join(names, ", "))
	for _, name := range names {
		if secure && f.NoSecureErase {
			fmt.Fprintf(&out, "%s: drive does not support secure erase.\n", name)
		}
		fmt.Fprintf(&out, "%s: %s\n", name, done)
	}
	return how, out.String() + "All disks have been successfully wiped.\n"
}

// startRelease trusts the stored power state. It returns the power action, if
// one is needed.
func (s *Server) startRelease(n *node) (powerOff func() error) {
	n.forgetDeployment()
	s.setStatus(n, Releasing)
	s.log(n, levelInfo, string(Releasing), "")
	if n.powerState == powerIsOff || !n.switchable() {
		s.finishRelease(n)
		return nil
	}
	return func() error {
		if err := s.switchPower(n, false); err != nil {
			s.setStatus(n, n.previous)
			return err
		}
		mark := &job{ticking: true}
		n.job = mark
		s.after(s.phase, func() {
			if n.job == mark {
				s.edit(n, func() { s.finishRelease(n) })
			}
		})
		return nil
	}
}

func (n *node) forgetDeployment() {
	n.agent, n.os, n.series, n.kernel, n.leased = "", "", "", "", false
}

func (s *Server) finishRelease(n *node) {
	n.freeAutoAddresses()
	for _, bridge := range where(n.nics, func(i *nic) bool { return i.acquired }) {
		n.parents(bridge)[0].links, bridge.links = bridge.links, nil
		n.removeNIC(bridge)
	}
	if n.current(CommissioningScript).status == passed {
		s.setStatus(n, Ready)
	} else {
		s.setStatus(n, StatusNew)
	}
	n.owner = ""
	s.log(n, levelInfo, "Released", "")
}
