package maas

import (
	"cmp"
	"slices"
	"strings"
)

// ScriptType says when a script runs.
type ScriptType int

// The types of script, numbered as MAAS numbers their results.
const (
	CommissioningScript ScriptType = iota
	installationScript
	TestingScript
	ReleaseScript
)

func (t ScriptType) name() string {
	return []string{"Commissioning", "Installation", "Testing", "Release"}[t]
}

func (t ScriptType) is(ref string) bool {
	return isRef(strings.ToLower(ref), int(t), strings.ToLower(t.name()))
}

const (
	bmcScript    = "30-maas-01-bmc-config"
	reportScript = "50-maas-01-commissioning"
	lshwScript   = "maas-lshw"
	installLog   = "/tmp/install.log"
	wipeScript   = "wipe-disks"
)

type script struct {
	name    string
	kind    ScriptType
	tags    []string
	builtin bool
	// parameters are those that take text.
	parameters []ScriptParameter
}

// ScriptParameter is a script's parameter of a type that takes text, such as "string" or "url".
type ScriptParameter struct{ Name, Type, Default string }

func builtinScripts() (all []*script) {
	add := func(kind ScriptType, tags string, names ...string) {
		for _, name := range names {
			all = append(all, &script{name: name, kind: kind, tags: strings.Fields(tags), builtin: true})
		}
	}
	add(CommissioningScript, "node", "20-maas-01-install-lldpd", "20-maas-02-dhcp-unconfigured-ifaces", "40-maas-01-machine-config-hints",
		"maas-capture-lldpd", "maas-get-fruid-api-data", "maas-kernel-cmdline")
	add(CommissioningScript, "deploy-info node", "20-maas-03-machine-resources", reportScript,
		"maas-list-modaliases", lshwScript, "maas-serial-ports", "maas-support-info")
	add(CommissioningScript, "bmc-config node", bmcScript)
	add(TestingScript, "commissioning storage", "smartctl-validate")
	add(TestingScript, "storage", "smartctl-short", "smartctl-long", "smartctl-conveyance", "badblocks")
	add(TestingScript, "destructive storage", "badblocks-destructive", "fio")
	add(TestingScript, "memory", "memtester", "stress-ng-memory-short", "stress-ng-memory-long")
	add(TestingScript, "cpu", "7z", "stress-ng-cpu-short", "stress-ng-cpu-long")
	add(TestingScript, "ntp network", "ntp")
	add(TestingScript, "internet network-validation network", "internet-connectivity")
	add(TestingScript, "network-validation network", "gateway-connectivity", "rack-controller-connectivity")
	// Its file says "storage", which MAAS replaces with the tag of its hardware type.
	add(ReleaseScript, "wipe disk node", wipeScript)
	return all
}

func (c *script) matches(refs []string) bool {
	return slices.ContainsFunc(refs, func(ref string) bool { return ref == c.name || slices.Contains(c.tags, ref) })
}

func (c *script) destructive() bool { return slices.Contains(c.tags, "destructive") }

// perDisk scripts have one result for each disk.
func (c *script) perDisk() bool {
	return c.builtin && c.kind == TestingScript && slices.Contains(c.tags, "storage")
}

// scriptRefs reads a list of script names and tags; an ID is refused.
func (s *Server) scriptRefs(p problems, f form, key string, kind ScriptType, others ...string) []string {
	refs := f.commaList(key)
	for _, ref := range refs {
		if len(s.scriptsFor(kind, []string{ref})) == 0 && !slices.Contains(others, ref) {
			p.badChoice(key, ref)
			break
		}
	}
	return refs
}

func (s *Server) scriptsFor(kind ScriptType, refs []string) []*script {
	return s.scriptsWhere(kind, func(c *script) bool { return c.matches(refs) })
}

// scriptsWhere returns scripts in the order in which they run.
func (s *Server) scriptsWhere(kind ScriptType, pass func(*script) bool) []*script {
	chosen := where(s.scripts, func(c *script) bool { return c.kind == kind && pass(c) })
	slices.SortFunc(chosen, func(a, b *script) int { return cmp.Compare(a.name, b.name) })
	return chosen
}

func (s *Server) listScripts(r *request) (reply, error) {
	type scriptJSON struct {
		ID          int        `json:"id"`
		Name        string     `json:"name"`
		Type        ScriptType `json:"type"`
		TypeName    string     `json:"type_name"`
		Tags        []string   `json:"tags"`
		Default     bool       `json:"default"`
		Destructive bool       `json:"destructive"`
		URI         string     `json:"resource_uri"`
	}
	chosen := where(s.scripts, func(c *script) bool {
		return (!r.has("type") || c.kind.is(r.get("type"))) && (!r.has("filters") || c.matches(r.commaList("filters")))
	})
	return respond(each(chosen, func(c *script) scriptJSON {
		return scriptJSON{
			slices.Index(s.scripts, c) + 1, c.name, c.kind, c.kind.name() + " script", list(c.tags),
			c.builtin, c.destructive(), uri("scripts/%s", c.name),
		}
	}))
}
