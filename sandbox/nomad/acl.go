package nomad

import (
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// policy is an ACL policy as Nomad returns it.
type policy struct {
	Name      string
	Rules     string
	RulesJSON struct {
		Namespaces, HostVolumes []rule
		Node, Plugin            *rule
	}
}

type rule struct {
	Name         string `json:",omitempty"`
	Policy       string
	Capabilities []string `json:",omitempty"`
}

var (
	blockPattern  = regexp.MustCompile(`(\w+)\s*(?:"([^"]*)")?\s*\{([^{}]*)\}`)
	policyPattern = regexp.MustCompile(`policy\s*=\s*"(\w+)"`)
	listPattern   = regexp.MustCompile(`capabilities\s*=\s*\[([^\]]*)\]`)
	wordPattern   = regexp.MustCompile(`[a-z-]+`)
	remarkPattern = regexp.MustCompile(`#.*`)

	readCapabilities = []string{"list-jobs", "read-job", "csi-list-volume", "csi-read-volume"}
	shorthands       = map[string][]string{
		"namespace deny":    {"deny"},
		"namespace read":    readCapabilities,
		"namespace write":   append([]string{"submit-job", "dispatch-job", "alloc-lifecycle", "csi-mount-volume", "csi-write-volume"}, readCapabilities...),
		"host_volume deny":  {"deny"},
		"host_volume read":  {"mount-readonly"},
		"host_volume write": {"mount-readonly", "mount-readwrite"},
	}
)

// parsePolicy reads the flat HCL blocks that the simulator has a use for.
func parsePolicy(name, rules string) (*policy, bool) {
	p := &policy{Name: name, Rules: rules}
	blocks := blockPattern.FindAllStringSubmatch(remarkPattern.ReplaceAllString(rules, ""), -1)
	for _, block := range blocks {
		kind, r := block[1], rule{Name: block[2]}
		if m := policyPattern.FindStringSubmatch(block[3]); m != nil {
			r.Policy = m[1]
		}
		if m := listPattern.FindStringSubmatch(block[3]); m != nil {
			r.Capabilities = wordPattern.FindAllString(m[1], -1)
		}
		r.Capabilities = append(r.Capabilities, shorthands[kind+" "+r.Policy]...)
		switch kind {
		case "namespace":
			p.RulesJSON.Namespaces = append(p.RulesJSON.Namespaces, r)
		case "host_volume":
			p.RulesJSON.HostVolumes = append(p.RulesJSON.HostVolumes, r)
		case "node":
			p.RulesJSON.Node = &r
		case "plugin":
			p.RulesJSON.Plugin = &r
		}
	}
	return p, len(blocks) > 0
}

// rights is what a token may do.
type rights struct {
	token                   *api.ACLToken
	management              bool
	namespaces, hostVolumes grants
	node, plugin            []string
}

// grants maps a name or glob to its capabilities.
type grants map[string][]string

func (g grants) add(rules []rule) {
	for _, r := range rules {
		g[r.Name] = append(g[r.Name], r.Capabilities...)
	}
}

// of returns the capabilities of the exact rule, or else of the longest matching glob.
func (g grants) of(name string) []string {
	best := name
	if _, exact := g[name]; !exact {
		best = ""
		for _, glob := range slices.Sorted(maps.Keys(g)) {
			if ok, _ := path.Match(glob, name); ok && len(glob) > len(best) {
				best = glob
			}
		}
	}
	return g[best]
}

func allows(have []string, anyOf ...string) bool {
	return !slices.Contains(have, "deny") && slices.ContainsFunc(anyOf, func(c string) bool { return slices.Contains(have, c) })
}

func (s *Sim) rightsOf(token *api.ACLToken) rights {
	r := rights{token: token, management: token.Type == "management", namespaces: grants{}, hostVolumes: grants{}}
	for _, name := range token.Policies {
		p, ok := s.policies[name]
		if !ok {
			continue
		}
		r.namespaces.add(p.RulesJSON.Namespaces)
		r.hostVolumes.add(p.RulesJSON.HostVolumes)
		if p.RulesJSON.Node != nil {
			r.node = append(r.node, p.RulesJSON.Node.Policy)
		}
		if p.RulesJSON.Plugin != nil {
			r.plugin = append(r.plugin, p.RulesJSON.Plugin.Policy)
		}
	}
	return r
}

func (r rights) can(namespace string, anyOf ...string) bool {
	return r.management || allows(r.namespaces.of(namespace), anyOf...)
}

func (r rights) sees(namespace string) bool { return r.can(namespace, r.namespaces.of(namespace)...) }
func (r rights) readsNodes() bool           { return r.management || allows(r.node, "read", "write") }
func (r rights) writesNodes() bool          { return r.management || allows(r.node, "write") }
func (r rights) readsPlugins() bool         { return r.management || allows(r.plugin, "read", "write") }

func (r rights) writesVolumes(namespace string) bool {
	return r.can(namespace, "csi-write-volume") && r.readsPlugins()
}

// submits reports whether the token may register, and so revert, a job.
func (r rights) submits(spec *api.Job) bool {
	if r.management {
		return true
	}
	for _, g := range spec.TaskGroups {
		for _, v := range g.Volumes {
			mounts := r.can(*spec.Namespace, "csi-mount-volume") && r.readsPlugins()
			if v.Type != "csi" {
				have := r.hostVolumes.of(v.Source)
				mounts = allows(have, "mount-readwrite") || v.ReadOnly && allows(have, "mount-readonly")
			}
			if !mounts {
				return false
			}
		}
		if pluginOf(g) != nil && !r.can(*spec.Namespace, "csi-register-plugin") {
			return false
		}
	}
	return r.can(*spec.Namespace, "submit-job")
}

func (s *Sim) selfToken(r *request) reply { return answer(r.token) }

func (s *Sim) createToken(r *request) reply {
	if !r.management {
		return denied
	}
	token, ok := decode[api.ACLToken](r)
	if !ok {
		return malformed
	}
	token.AccessorID, token.SecretID = newID(), newID()
	if token.ExpirationTTL > 0 {
		token.ExpirationTime = new(time.Now().Add(token.ExpirationTTL))
	}
	s.tokens[token.SecretID] = &token
	return answer(&token)
}

func (s *Sim) listPolicies(r *request) reply {
	list := []api.ACLPolicyListStub{}
	for _, name := range slices.Sorted(maps.Keys(s.policies)) {
		if r.management || slices.Contains(r.token.Policies, name) {
			list = append(list, api.ACLPolicyListStub{Name: name})
		}
	}
	return answer(list)
}

func (s *Sim) readPolicy(r *request) reply {
	if !r.management && !slices.Contains(r.token.Policies, r.id) {
		return denied
	}
	if p, ok := s.policies[r.id]; ok {
		return answer(p)
	}
	return missing("ACL policy")
}

func (s *Sim) writePolicy(r *request) reply {
	if !r.management {
		return denied
	}
	body, _ := decode[api.ACLPolicy](r)
	p, ok := parsePolicy(r.id, body.Rules)
	if !ok {
		return fail(http.StatusBadRequest, "failed to parse rules")
	}
	s.policies[r.id] = p
	return empty
}

func (s *Sim) listNamespaces(r *request) reply {
	list := []api.Namespace{}
	for _, name := range slices.Sorted(maps.Keys(s.namespaces)) {
		if r.sees(name) && strings.HasPrefix(name, r.param("prefix")) {
			list = append(list, api.Namespace{Name: name})
		}
	}
	return answer(list)
}

func (s *Sim) readNamespace(r *request) reply {
	switch {
	case !r.sees(r.id):
		return denied
	case !s.namespaces[r.id]:
		return missing("Namespace")
	}
	return answer(api.Namespace{Name: r.id})
}

func (s *Sim) writeNamespace(r *request) reply {
	if !r.management {
		return denied
	}
	body, ok := decode[api.Namespace](r)
	if !ok {
		return malformed
	}
	s.namespaces[body.Name] = true
	return empty
}
