package maas

import (
	"fmt"
	"strings"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// commissioning is what one commissioning was asked to do.
type commissioning struct {
	scripts, tests                       []string
	form                                 form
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
		tests:   s.scriptRefs(p, r.form, "testing_scripts", TestingScript, "none"),
		skipBMC: r.flag("skip_bmc_config"), skipNetworking: r.flag("skip_networking"), skipStorage: r.flag("skip_storage"),
		stayOn: r.flag("enable_ssh"), form: r.form,
	}
	if !n.status.in(StatusNew, FailedCommissioning, Ready, Broken) {
		p.add(noField, "Commission is not available because of the current state of the node.")
	}
	switch {
	case len(p) > 0:
		return p.err()
	case n.bmc == nil:
		return errNoPowerType
	case n.architecture == "":
		return serverError("not enough values to unpack (expected 2, got 1)")
	}

	before := n.status
	n.owner = r.who.name
	s.logRequest(r, "User starting node commissioning")
	s.startCommissioning(n, c)
	r.postCommit = func() error { return s.netbootOrRevert(n, before) }
	return nil
}

var errNoPowerType = serverError("Unconfigured power type. Please configure the power type and try again.")

// netbootOrRevert restores the status, and nothing else, if the power action fails.
func (s *Server) netbootOrRevert(n *node, before Status) error {
	err := s.netboot(n)
	if err != nil {
		code := func(status Status) string { return strings.ToUpper(statusFilters[status.code()]) }
		s.log(n, levelWarning, "Failed to query node's BMC", fmt.Sprintf(
			"(%s) - Aborting %s and reverting to %s. Unable to power control the node. Please check power credentials.",
			n.owner, code(n.status), code(before)))
		n.endScripts(aborted, CommissioningScript, TestingScript, installationScript, ReleaseScript)
		s.setStatus(n, before)
	}
	return err
}

func (s *Server) startCommissioning(n *node, c commissioning) {
	n.commissionings++
	n.minKernel = s.settings.DefaultMinKernel
	if !c.skipNetworking {
		n.clearLinks()
	}
	if !c.skipStorage {
		n.clearStorage()
	}
	set := s.startScripts(n, CommissioningScript, s.scriptsWhere(CommissioningScript, func(sc *script) bool {
		return sc.builtin || sc.matches(c.scripts) || len(c.scripts) == 0 && !sc.matches([]string{"noauto"})
	}), c.form)
	if c.skipBMC {
		set.result(bmcScript).status = skipped
	}
	if !c.enlisting {
		// Even "none" leaves a set, but the machine does not point at it.
		tests := s.startScripts(n, TestingScript, s.testsFor(c.tests), c.form)
		tests.forgotten = len(tests.results) == 0
	}
	s.log(n, levelInfo, string(Commissioning), "")
	s.setStatus(n, Commissioning)
	steps := []step{
		s.pxeBoot(n, "commissioning"),
		reported(func() { s.log(n, levelInfo, "Gathering information", "") }),
		{hangs: func(f Faults) bool { return f.CommissioningHangs }, run: func(server rack.Server, _ Faults) { s.gather(n, server, c) }},
		reported(func() {
			for _, result := range where(set.results, func(c *scriptResult) bool { return c.status == running }) {
				s.runScript(n, result, false)
			}
		}),
		{run: func(server rack.Server, f Faults) { s.endCommissioning(n, server, c, f) }},
	}
	if c.enlisting {
		// It booted before it had a row.
		steps = steps[1:]
	}
	s.begin(n, FailedCommissioning, steps...)
}

// gather runs the scripts up to the hardware report. MAAS keeps that, and the
// BMC's new account, even if a later script fails.
func (s *Server) gather(n *node, server rack.Server, c commissioning) {
	for _, result := range n.current(CommissioningScript).results {
		if result.name > reportScript {
			if !result.builtin {
				s.setResult(n, result, running, "")
			}
			break
		}
		s.runScript(n, result, false)
	}
	s.takeReport(n, server, c)
	if tests := n.current(TestingScript); tests.status() == pending {
		s.spreadOverDisks(n, tests)
	}
}

func (s *Server) endCommissioning(n *node, server rack.Server, c commissioning, f Faults) {
	for _, result := range n.current(CommissioningScript).results {
		s.runScript(n, result, f.CommissioningFails && result.name == lshwScript)
	}
	switch {
	case f.CommissioningFails:
		s.conclude(n, server, c, FailedCommissioning)
	case c.enlisting:
		s.conclude(n, server, c, StatusNew)
	case n.current(TestingScript).status() != pending:
		s.conclude(n, server, c, Ready)
	default:
		s.setStatus(n, Testing)
		s.begin(n, FailedTesting, s.runTests(n, c))
	}
}

// conclude gives a machine the outcome of its commissioning or its tests.
func (s *Server) conclude(n *node, server rack.Server, c commissioning, status Status) {
	if status.in(Ready, StatusNew, FailedCommissioning, FailedTesting) {
		s.log(n, levelInfo, string(status), "")
	}
	n.endScripts(aborted, TestingScript)
	s.setStatus(n, status)
	halt := func() {
		if !c.stayOn {
			s.halt(n, server)
		}
	}
	switch status {
	case FailedCommissioning:
		// The owner goes with the machine's last message, a moment after the status.
		s.begin(n, "", byMAAS(func() { n.owner = "" }), byMAAS(halt))
	case Ready, StatusNew:
		n.owner = ""
		halt()
	default:
		halt()
	}
}

func (s *Server) abort(r *request) error {
	n := r.node
	way, ok := map[Status]struct {
		next  Status
		event string
	}{
		Commissioning: {StatusNew, "User aborting node commissioning"},
		Testing:       {n.previous, "User aborting node testing"},
		Deploying:     {Allocated, "User aborting deployment"},
		DiskErasing:   {FailedDiskErasing, "User aborting disk erase"},
	}[n.status]
	if !ok {
		return conflict("Cannot abort in current state: node %s is in state %s.", n.id, n.status)
	}
	if way.next == Commissioning {
		way.next = Ready
	}
	s.logRequest(r, way.event)
	s.log(n, levelInfo, "Aborted "+strings.ToLower(strings.Replace(string(n.status), string(Deploying), "deployment", 1)), "")
	if way.next.in(StatusNew, Ready) {
		n.owner = ""
	}
	r.postCommit = func() error {
		if err := s.switchPower(n, false); err != nil {
			return err
		}
		s.edit(n, func() {
			n.endScripts(aborted, CommissioningScript, TestingScript, installationScript)
			if way.next == Allocated {
				n.freeAutoAddresses()
			}
			s.setStatus(n, way.next)
		})
		return nil
	}
	return nil
}
