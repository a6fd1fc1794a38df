package maas

import (
	"cmp"
	"slices"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

func (s *Server) testsFor(refs []string) []*script {
	switch {
	case len(refs) == 0:
		refs = []string{"commissioning"}
	case slices.Contains(refs, "none"):
		return nil
	}
	return s.scriptsFor(TestingScript, refs)
}

func (s *Server) test(r *request) error {
	n, p := r.node, problems{}
	tests := s.testsFor(s.scriptRefs(p, r.form, "testing_scripts", TestingScript))
	if n.status.in(Commissioning, Deploying, Releasing, DiskErasing, Testing, EnteringRescue, ExitingRescue) {
		p.add(noField, "Test is not available because of the current state of the node.")
	}
	if n.status == Deployed && slices.ContainsFunc(tests, (*script).destructive) {
		p.add("testing_scripts", "Destructive tests may only be run on undeployed machines.")
	}
	switch {
	case len(p) > 0:
		return p.err()
	case n.bmc == nil:
		return errNoPowerType
	case n.current(CommissioningScript).id == 0:
		return badRequest("Unable to start machine testing; this node has never been commissioned. " +
			"Please use the 'Commission' action to commission & test this machine.")
	}

	before, wasOn := n.status, n.powerState == powerIsOn
	n.owner, n.userData = cmp.Or(n.owner, r.who.name), ""
	s.startScripts(n, TestingScript, tests, r.form)
	s.logRequest(r, "User starting node testing")
	s.log(n, levelInfo, string(Testing), "")
	s.setStatus(n, Testing)
	run := s.runTests(n, commissioning{stayOn: r.flag("enable_ssh")})
	s.begin(n, FailedTesting, s.pxeBoot(n, "commissioning"), step{hangs: run.hangs, run: func(server rack.Server, f Faults) {
		// A Deployed machine that was on reboots instead of halting.
		if run.run(server, f); before == Deployed && wasOn {
			s.rack.PowerOn(server.Index)
		}
	}})
	r.postCommit = func() error { return s.netbootOrRevert(n, before) }
	return nil
}

func (s *Server) runTests(n *node, c commissioning) step {
	return step{
		hangs: func(f Faults) bool { return f.TestingHangs },
		run: func(server rack.Server, f Faults) {
			for _, result := range n.current(TestingScript).results {
				s.runScript(n, result, f.TestingFails)
			}
			status := n.previous
			switch {
			case f.TestingFails:
				status = FailedTesting
			case status == FailedCommissioning:
				status = StatusNew
			case !status.in(Deployed, Allocated):
				status = Ready
			}
			s.conclude(n, server, c, status)
		},
	}
}

func (s *Server) overrideFailedTesting(r *request) error {
	n := r.node
	if n.status != FailedTesting {
		return conflict("Unable to override node status. Node is not in 'Failed testing' status.")
	}
	s.logRequest(r, "User overrode 'Failed testing' status")
	if n.errorText = ""; n.os == "" {
		s.setStatus(n, Ready)
	} else {
		s.setStatus(n, Deployed)
	}
	return nil
}
