package nomad

import (
	"context"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/api"
)

// rights is what the token may do, worked out from its own policies. Trying a
// write to find out could stop a job that the token cannot start again.
type rights struct {
	all                     bool
	namespaces, hostVolumes grants
	node, plugin            []string
	// expires is nil for a token that does not.
	expires *time.Time
}

// policy is an ACL policy as Nomad parsed it, with shorthands such as "write" expanded.
type policy struct {
	Namespaces, HostVolumes []struct {
		Name         string
		Capabilities []string
	}
	Node, Plugin struct{ Policy string }
}

func (c *Client) rights(ctx context.Context) (rights, error) {
	token, err := read(ctx, c, "the token", "", c.api.ACLTokens().Self)
	switch {
	case err != nil && strings.Contains(err.Error(), "ACL support disabled"):
		return rights{all: true}, nil
	case err != nil:
		return rights{}, err
	case token == nil:
		// A workload identity is no token, but has policies all the same.
	case token.Type == "management" || token.AccessorID == "acls-disabled":
		return rights{all: true, expires: token.ExpirationTime}, nil
	}
	// A token sees just its own policies, those of its roles included.
	stubs, err := read(ctx, c, "the token's policies", "", c.api.ACLPolicies().List)
	if err != nil {
		return rights{}, err
	}
	policies := make([]policy, len(stubs))
	for i, stub := range stubs {
		policies[i], err = read(ctx, c, "policy "+stub.Name, "", func(q *nomadapi.QueryOptions) (policy, *nomadapi.QueryMeta, error) {
			var body struct{ RulesJSON policy }
			meta, err := c.api.Raw().Query("/v1/acl/policy/"+url.PathEscape(stub.Name), &body, q)
			return body.RulesJSON, meta, err
		})
		if err != nil {
			return rights{}, err
		}
	}
	r := merge(policies)
	if token != nil {
		r.expires = token.ExpirationTime
	}
	return r, nil
}

func merge(policies []policy) rights {
	r := rights{namespaces: grants{}, hostVolumes: grants{}}
	for _, p := range policies {
		for _, rule := range p.Namespaces {
			r.namespaces[rule.Name] = append(r.namespaces[rule.Name], rule.Capabilities...)
		}
		for _, rule := range p.HostVolumes {
			r.hostVolumes[rule.Name] = append(r.hostVolumes[rule.Name], rule.Capabilities...)
		}
		r.node, r.plugin = append(r.node, p.Node.Policy), append(r.plugin, p.Plugin.Policy)
	}
	return r
}

// grants maps a name or a glob to its capabilities.
type grants map[string][]string

// rule returns the one rule that Nomad applies to a name: its own, or else the glob that leaves least to its stars.
func (g grants) rule(name string) []string {
	if exact, ok := g[name]; ok {
		return exact
	}
	var best []string
	longest := -1
	for _, glob := range slices.Sorted(maps.Keys(g)) {
		matches, _ := path.Match(glob, name) // a malformed glob matches nothing
		if literal := len(glob) - strings.Count(glob, "*"); matches && literal > longest {
			best, longest = g[glob], literal
		}
	}
	return best
}

func (r rights) holds(have []string, anyOf ...string) bool {
	return r.all || !slices.Contains(have, "deny") && slices.ContainsFunc(anyOf, func(c string) bool { return slices.Contains(have, c) })
}

// lacks returns the first of the capabilities, if the token has none of them in the namespace.
func (r rights) lacks(namespace string, anyOf ...string) []string {
	return unless(r.holds(r.namespaces.rule(namespace), anyOf...), anyOf[0]+" in namespace "+namespace)
}

func unless(has bool, right string) []string {
	if has {
		return nil
	}
	return []string{right}
}

func (r rights) lacksPlugins() []string {
	return unless(r.holds(r.plugin, "read", "write"), "plugin read")
}

func (r rights) lacksToDelete(namespace string) []string {
	return slices.Concat(r.lacks(namespace, "list-jobs"), r.lacks(namespace, "read-job"), r.lacks(namespace, "csi-write-volume"), r.lacksPlugins())
}

// lacksToStop covers the undo too: a revert needs all that registering the job does.
func (r rights) lacksToStop(namespace string, s spec) []string {
	lacking := r.lacks(namespace, "submit-job", "deregister-job", "purge-job")
	if s.dispatched {
		return append(lacking, r.lacks(namespace, "dispatch-job")...)
	}
	lacking = append(lacking, r.lacks(namespace, "submit-job", "revert-job")...)
	for _, w := range s.wants {
		if w.Type == nomadapi.CSIVolumeTypeCSI {
			lacking = append(lacking, r.lacks(namespace, "csi-mount-volume")...)
			continue
		}
		have := r.hostVolumes.rule(w.Source)
		mounts := r.holds(have, "mount-readwrite") || w.ReadOnly && r.holds(have, "mount-readonly")
		lacking = append(lacking, unless(mounts, "write on host volume "+w.Source)...)
	}
	if len(s.plugins) > 0 {
		lacking = append(lacking, r.lacks(namespace, "csi-register-plugin")...)
	}
	return lacking
}

// lacksToDrain wants every namespace, because Nomad silently leaves the others out of a node's allocations.
func (r rights) lacksToDrain() []string {
	lacking := slices.Concat(unless(r.holds(r.node, "write"), "node write"), r.lacksPlugins())
	for _, name := range append(slices.Collect(maps.Keys(r.namespaces)), "*") {
		lacking = slices.Concat(lacking, r.lacks(name, "read-job"), r.lacks(name, "csi-list-volume", "csi-read-volume", "csi-mount-volume", "list-jobs"))
	}
	return distinct(lacking)
}

// errLacks is nil when nothing is lacking. action completes "cannot ...".
func errLacks(action string, lacking []string) error {
	if len(lacking) == 0 {
		return nil
	}
	return api.Errorf(api.PermissionDenied, "the Nomad token cannot %s: it lacks %s", action, strings.Join(distinct(lacking), ", ")).
		WithHint("docs/nomad.md has the policy that it needs")
}

func distinct(list []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(list)))
}
