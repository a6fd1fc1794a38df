package maas

import (
	"cmp"
	"fmt"
	"slices"
)

type scriptStatus int

const (
	noScripts scriptStatus = iota - 1
	pending
	running
	passed
	failed
	timedOut
	aborted
	skipped scriptStatus = 9
)

var scriptStatusNames = map[scriptStatus]string{
	noScripts: "Unknown", pending: "Pending", running: "Running", passed: "Passed",
	failed: "Failed", timedOut: "Timed out", aborted: "Aborted", skipped: "Skipped",
}

// scriptSet is one run of some scripts.
type scriptSet struct {
	id      int
	kind    ScriptType
	results []*scriptResult
	// forgotten sets are still listed, but the machine no longer points at them.
	forgotten bool
}

type scriptResult struct {
	*script
	id     int
	status scriptStatus
	output string
	// disk names the disk that it runs on, if it runs on one.
	disk string
	// switches and texts are the values of its parameters.
	switches map[string]bool
	texts    map[string]string
}

func (c *scriptResult) open() bool { return c.status == pending || c.status == running }

func (c *scriptResult) title() string {
	if c.disk != "" {
		return c.name + " on " + c.disk
	}
	return c.name
}

func (set *scriptSet) status() scriptStatus {
	if len(set.results) == 0 {
		return noScripts
	}
	for _, status := range []scriptStatus{running, pending, aborted, failed, timedOut} {
		if slices.ContainsFunc(set.results, func(c *scriptResult) bool { return c.status == status }) {
			return cmp.Or(map[scriptStatus]scriptStatus{timedOut: failed}[status], status)
		}
	}
	return passed
}

func (set *scriptSet) result(name string) *scriptResult {
	return first(set.results, func(c *scriptResult) bool { return c.name == name })
}

// startScripts aborts what is left of the run of that type before it. A
// parameter is sent as SCRIPT_NAME or as NAME.
func (s *Server) startScripts(n *node, kind ScriptType, scripts []*script, f form) *scriptSet {
	n.endScripts(aborted, kind)
	set := &scriptSet{id: s.nextID(), kind: kind}
	for _, sc := range scripts {
		result := &scriptResult{script: sc, id: s.nextID(), texts: map[string]string{}}
		for _, p := range sc.parameters {
			result.texts[p.Name] = cmp.Or(f.get(sc.name+"_"+p.Name), f.get(p.Name), p.Default)
		}
		set.results = append(set.results, result)
	}
	s.spreadOverDisks(n, set)
	n.results = append(n.results, set)
	return set
}

// spreadOverDisks gives each disk its own result, once the disks are known.
func (s *Server) spreadOverDisks(n *node, set *scriptSet) {
	disks, all := where(n.disks, (*disk).isPhysical), set.results
	set.results = nil
	for i, result := range all {
		switch {
		case !result.perDisk() || len(disks) == 0:
			set.results = append(set.results, result)
		case i == 0 || all[i-1].script != result.script:
			for _, d := range disks {
				set.results = append(set.results, &scriptResult{script: result.script, id: s.nextID(), disk: d.name})
			}
		}
	}
}

// setResult logs the change as MAAS does.
func (s *Server) setResult(n *node, c *scriptResult, status scriptStatus, output string) {
	switch {
	case status == failed:
		s.log(n, levelInfo, "Script", c.title()+" failed")
	case status == running && c.kind == TestingScript:
		s.log(n, levelInfo, "Running test", c.title())
	default:
		s.log(n, levelDebug, "Script result", fmt.Sprintf("%s changed status from '%s' to '%s'",
			c.title(), scriptStatusNames[c.status], scriptStatusNames[status]))
	}
	c.status, c.output = status, output
}

// runScript ends a script that is still open. Only the slow ones are seen running.
func (s *Server) runScript(n *node, c *scriptResult, fails bool) {
	if c.status == pending && (!c.builtin || c.name == bmcScript) {
		s.setResult(n, c, running, "")
	}
	switch {
	case !c.open():
	case fails:
		s.setResult(n, c, failed, c.name+": Input/output error\n")
	default:
		s.setResult(n, c, passed, "ok\n")
	}
}

// endScripts closes, without an event, the open scripts of those types.
func (n *node) endScripts(status scriptStatus, kinds ...ScriptType) {
	for _, set := range n.results {
		for _, c := range set.results {
			if c.open() && slices.Contains(kinds, set.kind) {
				c.status = status
			}
		}
	}
}

// current returns the newest run of a type; its ID is 0 if there is none.
func (n *node) current(kind ScriptType) *scriptSet {
	for _, set := range slices.Backward(n.results) {
		if set.kind == kind && !set.forgotten {
			return set
		}
	}
	return &scriptSet{}
}

// outcome is the status of the newest result of each script, less those that were aborted.
func (n *node) outcome(kind ScriptType) scriptStatus {
	var newest scriptSet
	seen := map[string]int{}
	for _, set := range slices.Backward(n.results) {
		for _, c := range set.results {
			if seen[c.name] = cmp.Or(seen[c.name], set.id); set.kind == kind && seen[c.name] == set.id && c.status != aborted {
				newest.results = append(newest.results, c)
			}
		}
	}
	return newest.status()
}
