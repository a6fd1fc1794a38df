package maas

import (
	"slices"
	"strconv"
	"strings"
)

// ScriptType says when a script runs.
type ScriptType int

// The types of script, numbered as MAAS numbers their results.
const (
	CommissioningScript ScriptType = iota
	installationScript
	TestingScript
	releaseScript
)

func (t ScriptType) name() string {
	return []string{"Commissioning", "Installation", "Testing", "Release"}[t]
}

func (t ScriptType) is(ref string) bool {
	return isRef(strings.ToLower(ref), int(t), strings.ToLower(t.name()))
}

const (
	bmcScript  = "30-maas-01-bmc-config"
	wipeScript = "wipe-disks"
)

type script struct {
	name    string
	kind    ScriptType
	tags    []string
	builtin bool
}

func builtinScripts() []*script {
	return []*script{
		{"20-maas-01-install-lldpd", CommissioningScript, []string{"node"}, true},
		{"20-maas-02-dhcp-unconfigured-ifaces", CommissioningScript, []string{"node"}, true},
		{bmcScript, CommissioningScript, []string{"bmc-config", "node"}, true},
		{"50-maas-01-commissioning", CommissioningScript, []string{"deploy-info", "node"}, true},
		{"smartctl-validate", TestingScript, []string{"commissioning", "storage"}, true},
		{"smartctl-short", TestingScript, []string{"storage"}, true},
		{"badblocks", TestingScript, []string{"storage"}, true},
		{"fio", TestingScript, []string{"storage", "destructive"}, true},
		{"memtester", TestingScript, []string{"memory"}, true},
		{"stress-ng-cpu-short", TestingScript, []string{"cpu"}, true},
		{"internet-connectivity", TestingScript, []string{"internet", "network", "network-validation"}, true},
		{wipeScript, releaseScript, []string{"storage"}, true},
	}
}

func (c *script) matches(refs []string) bool {
	return slices.ContainsFunc(refs, func(ref string) bool { return ref == c.name || slices.Contains(c.tags, ref) })
}

// scriptRefs reads a list of script names and tags. Commissioning alone has no "none".
func (s *Server) scriptRefs(p problems, f form, key string, kind ScriptType) []string {
	refs := f.commaList(key)
	for _, ref := range refs {
		known := first(s.scripts, func(c *script) bool { return c.kind == kind && c.matches([]string{ref}) }) != nil
		if !known && (ref != "none" || kind == CommissioningScript) {
			p.badChoice(key, ref)
			break
		}
	}
	return refs
}

func (s *Server) scriptNames(kind ScriptType, pass func(*script) bool) []string {
	chosen := where(s.scripts, func(c *script) bool { return c.kind == kind && pass(c) })
	return each(chosen, func(c *script) string { return c.name })
}

func (s *Server) listScripts(r *request) (reply, error) {
	type scriptJSON struct {
		ID       int        `json:"id"`
		Name     string     `json:"name"`
		Type     ScriptType `json:"type"`
		TypeName string     `json:"type_name"`
		Tags     []string   `json:"tags"`
		Default  bool       `json:"default"`
		URI      string     `json:"resource_uri"`
	}
	chosen := where(s.scripts, func(c *script) bool {
		return (r.get("type") == "" || c.kind.is(r.get("type"))) && (r.get("filters") == "" || c.matches(r.commaList("filters")))
	})
	return respond(each(chosen, func(c *script) scriptJSON {
		return scriptJSON{
			slices.Index(s.scripts, c) + 1, c.name, c.kind, c.kind.name() + " script", list(c.tags), c.builtin, uri("scripts/%s", c.name),
		}
	}))
}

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
	status  scriptStatus
	results []*scriptResult
}

type scriptResult struct {
	id     int
	name   string
	status scriptStatus
	output string
}

func (s *Server) startScripts(n *node, kind ScriptType, names []string) *scriptSet {
	set := &scriptSet{id: s.nextID(), kind: kind, status: pending}
	set.results = each(names, func(name string) *scriptResult { return &scriptResult{id: s.nextID(), name: name, status: pending} })
	n.results = append(n.results, set)
	return set
}

// end gives the last script the status and the output. Those before it pass,
// unless the run was cut short.
func (set *scriptSet) end(status scriptStatus, output string) {
	set.status = status
	for i, result := range set.results {
		switch {
		case result.status != pending:
		case i == len(set.results)-1:
			result.status, result.output = status, output
		case status == failed:
			result.status = passed
		default:
			result.status = status
		}
	}
}

func (n *node) endScripts(status scriptStatus) {
	for _, set := range n.results {
		if set.status == pending {
			set.end(status, "")
		}
	}
}

// current returns the newest run of a type; its ID is 0 if there was none.
func (n *node) current(kind ScriptType) *scriptSet {
	for _, set := range slices.Backward(n.results) {
		if set.kind == kind {
			return set
		}
	}
	return &scriptSet{status: noScripts}
}

type scriptSetJSON struct {
	ID         int          `json:"id"`
	SystemID   string       `json:"system_id"`
	Type       ScriptType   `json:"type"`
	TypeName   string       `json:"type_name"`
	Status     scriptStatus `json:"status"`
	StatusName string       `json:"status_name"`
	Results    []resultJSON `json:"results"`
	URI        string       `json:"resource_uri"`
}

type resultJSON struct {
	ID         int          `json:"id"`
	Name       string       `json:"name"`
	Status     scriptStatus `json:"status"`
	StatusName string       `json:"status_name"`
	ExitStatus *int         `json:"exit_status"`
	Output     []byte       `json:"output,omitzero"`
	Stdout     []byte       `json:"stdout,omitzero"`
}

func (set *scriptSet) render(r *request) scriptSetJSON {
	chosen := where(set.results, func(c *scriptResult) bool {
		return r.get("filters") == "" || slices.Contains(r.commaList("filters"), c.name)
	})
	results := each(chosen, func(c *scriptResult) resultJSON {
		out := resultJSON{ID: c.id, Name: c.name, Status: c.status, StatusName: scriptStatusNames[c.status]}
		if exit, ran := map[scriptStatus]int{passed: 0, skipped: 0, failed: 1}[c.status]; ran {
			out.ExitStatus = &exit
		}
		if r.flag("include_output") {
			out.Output, out.Stdout = []byte(c.output), []byte(c.output)
		}
		return out
	})
	return scriptSetJSON{
		set.id, r.node.id, set.kind, set.kind.name(), set.status, scriptStatusNames[set.status],
		results, uri("nodes/%s/results/%d/", r.node.id, set.id),
	}
}

func (s *Server) listResults(r *request) (reply, error) {
	sets := where(r.node.results, func(set *scriptSet) bool { return r.get("type") == "" || set.kind.is(r.get("type")) })
	return respond(each(sets, func(set *scriptSet) scriptSetJSON { return set.render(r) }))
}

func (s *Server) readResults(r *request) (reply, error) {
	for _, set := range slices.Backward(r.node.results) {
		if r.ids[1] == strconv.Itoa(set.id) || r.ids[1] == "current-"+strings.ToLower(set.kind.name()) {
			return respond(set.render(r))
		}
	}
	return reply{}, notFound("ScriptSet")
}
