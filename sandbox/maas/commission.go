package maas

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// commissioning is what one commissioning was asked to do.
type commissioning struct {
	scripts, tests                       []string
	skipBMC, skipNetworking, skipStorage bool
	// stayOn is enable_ssh.
	stayOn bool
	// enlisting machines run no tests and end as New.
	enlisting bool
}

func (s *Server) commission(r *request) error {
	n, p := r.node, problems{}
	c := commissioning{
		scripts: s.scriptRefs(p, r.form, "commissioning_scripts", CommissioningScript),
		tests:   s.scriptRefs(p, r.form, "testing_scripts", TestingScript),
		skipBMC: r.flag("skip_bmc_config"), skipNetworking: r.flag("skip_networking"), skipStorage: r.flag("skip_storage"),
		stayOn: r.flag("enable_ssh"),
	}
	if !n.status.in(StatusNew, FailedCommissioning, Ready, Broken) {
		p.add(noField, "Commission is not available because of the current state of the node.")
	}
	if err := p.err(); err != nil {
		return err
	}
	if n.bmc == nil {
		return serverError("Unconfigured power type. Please configure the power type and try again.")
	}

	n.owner = r.who.name
	s.startCommissioning(n, c)
	r.postCommit = func() error { return s.netbootOrRevert(n) }
	return nil
}

// test is simulated only where a passing test ends in Ready.
func (s *Server) test(r *request) error {
	n, p := r.node, problems{}
	tests := s.scriptRefs(p, r.form, "testing_scripts", TestingScript)
	if !n.status.in(Ready, Deployed, FailedTesting) {
		p.add(noField, "Test is not available because of the current state of the node.")
	}
	if err := p.err(); err != nil {
		return err
	}
	s.queueTests(n, tests)
	s.startTesting(n, commissioning{})
	r.postCommit = func() error { return s.netbootOrRevert(n) }
	return nil
}

func (s *Server) netbootOrRevert(n *node) error {
	err := s.netboot(n)
	if err != nil {
		s.revert(n)
	}
	return err
}

func (s *Server) queueTests(n *node, tests []string) {
	if len(tests) == 0 {
		tests = []string{"commissioning"}
	}
	s.startScripts(n, TestingScript, s.scriptNames(TestingScript, func(sc *script) bool { return sc.matches(tests) }))
}

// revert follows a failed power action. It restores the status and nothing else.
func (s *Server) revert(n *node) {
	code := func(status Status) string { return strings.ToUpper(statusFilters[status.code()]) }
	s.log(n, levelWarning, "Failed to query node's BMC", fmt.Sprintf(
		"(%s) - Aborting %s and reverting to %s. Unable to power control the node. Please check power credentials.",
		n.owner, code(n.status), code(n.previous)))
	n.endScripts(aborted)
	s.setStatus(n, n.previous)
}

func (s *Server) startCommissioning(n *node, c commissioning) {
	n.commissionings++
	if !c.skipNetworking {
		n.clearLinks()
	}
	if !c.skipStorage {
		n.clearStorage()
	}
	set := s.startScripts(n, CommissioningScript, s.scriptNames(CommissioningScript, func(sc *script) bool {
		return sc.builtin || sc.matches(c.scripts) || len(c.scripts) == 0 && !sc.matches([]string{"noauto"})
	}))
	if c.skipBMC {
		first(set.results, func(r *scriptResult) bool { return r.name == bmcScript }).status = skipped
	}
	testing := !c.enlisting && !slices.Contains(c.tests, "none")
	if testing {
		s.queueTests(n, c.tests)
	}
	s.setStatus(n, Commissioning)
	s.log(n, levelInfo, string(Commissioning), "")

	s.begin(n, &job{
		hangs:     func(f Faults) bool { return f.CommissioningHangs },
		onSilence: FailedCommissioning,
		end: func(server rack.Server, f Faults) {
			if f.CommissioningFails {
				s.failScripts(n, set, FailedCommissioning, "Commissioning failed: a script exited with status 1")
				s.finishCommissioning(n, server, c, FailedCommissioning)
				return
			}
			set.end(passed, "")
			s.takeReport(n, server, c)
			switch {
			case testing:
				s.startTesting(n, c)
			case c.enlisting:
				s.finishCommissioning(n, server, c, StatusNew)
			default:
				s.finishCommissioning(n, server, c, Ready)
			}
		},
	})
}

func (s *Server) startTesting(n *node, c commissioning) {
	s.setStatus(n, Testing)
	s.log(n, levelInfo, string(Testing), "")
	s.begin(n, &job{
		hangs:     func(f Faults) bool { return f.TestingHangs },
		onSilence: FailedTesting,
		end: func(server rack.Server, f Faults) {
			if f.TestingFails {
				s.failScripts(n, n.current(TestingScript), FailedTesting, "One or more tests failed")
				s.finishCommissioning(n, server, c, FailedTesting)
				return
			}
			n.current(TestingScript).end(passed, "")
			s.finishCommissioning(n, server, c, n.afterTesting())
		},
	})
}

// afterTesting is where tests leave a machine, since a Deployed one can be tested too.
func (n *node) afterTesting() Status {
	if n.os != "" {
		return Deployed
	}
	return Ready
}

func (s *Server) failScripts(n *node, set *scriptSet, status Status, reason string) {
	name := set.results[len(set.results)-1].name
	set.end(failed, name+": Input/output error\n")
	n.endScripts(aborted)
	s.log(n, levelError, "Script result", name+" failed")
	s.fail(n, status, reason)
}

func (s *Server) finishCommissioning(n *node, server rack.Server, c commissioning, status Status) {
	if !c.stayOn {
		s.halt(n, server)
	}
	s.setStatus(n, status)
	if status.in(Ready, StatusNew) {
		n.owner = ""
		s.log(n, levelInfo, string(status), "")
	}
}

func (s *Server) abort(r *request) error {
	n := r.node
	next, ok := map[Status]Status{Commissioning: StatusNew, Testing: n.afterTesting(), Deploying: Allocated, DiskErasing: FailedDiskErasing}[n.status]
	if !ok {
		return conflict("Cannot abort in current state: node %s is in state %s.", n.id, n.status)
	}
	s.log(n, levelInfo, "Aborted "+strings.ToLower(string(n.status)), "")
	if next.in(StatusNew, Ready) {
		n.owner = ""
	}
	r.postCommit = func() error {
		if err := s.switchPower(n, false); err != nil {
			return err
		}
		s.edit(n, func() {
			n.endScripts(aborted)
			if next == Allocated {
				n.freeAutoAddresses()
			}
			s.setStatus(n, next)
		})
		return nil
	}
	return nil
}

func (s *Server) overrideFailedTesting(r *request) error {
	if r.node.status != FailedTesting {
		return conflict("Unable to override node status. Node is not in 'Failed testing' status.")
	}
	r.node.errorText = ""
	s.setStatus(r.node, r.node.afterTesting())
	return nil
}
