package inventory

import (
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Filter picks from a listing. What it keeps has every tag, and one value of each other field that is set.
type Filter struct {
	Zones, Pools, Tags, Statuses []string
	// Systems and Clusters ask for a node there. A cluster goes by its connection, or by the name that Talos gives it.
	Systems, Clusters []string
	// Unmatched keeps only the nodes that match no machine.
	Unmatched bool
}

func (f Filter) isOfMachines() bool { return len(f.Zones)+len(f.Pools)+len(f.Tags)+len(f.Statuses) > 0 }

func (f Filter) check() error {
	for _, system := range f.Systems {
		if known := []string{Nomad, Talos, Kubernetes}; !allows(known, system) {
			return api.Errorf(api.InvalidInput, "system: there is no %q; %s", system, text.Suggest(system, known))
		}
	}
	if f.Unmatched && f.isOfMachines() {
		return api.Errorf(api.InvalidInput, "unmatched: a node without a machine has no zone, pool, tag or status; leave those out")
	}
	return nil
}

// checkAgainst refuses what could only give an empty list, unless that is for want of an answer.
func (f Filter) checkAgainst(site *Site) error {
	if len(site.Unreachable) > 0 {
		return nil
	}
	if !site.AllMachines && (f.Unmatched || f.isOfMachines()) {
		return api.Errorf(api.InvalidSettings, "the filter is about machines, and no connection has a MAAS").WithHint("set MAAS_API_URL and MAAS_API_KEY")
	}
	var known []string
	for _, cluster := range site.Clusters {
		known = append(known, cluster.Connection, cluster.Name)
	}
	known = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(known))), func(name string) bool { return name == "" })
	for _, name := range f.Clusters {
		if len(known) == 0 || !allows(known, name) {
			return api.Errorf(api.InvalidInput, "cluster: there is no %q; %s", name, text.Suggest(name, known))
		}
	}
	return nil
}

func (f Filter) keepsMachine(m Machine) bool {
	lacksTag := slices.ContainsFunc(f.Tags, func(tag string) bool { return len(m.Tags) == 0 || !allows(m.Tags, tag) })
	hasStatus := allows(f.Statuses, m.Status, strings.ReplaceAll(m.Status, " ", "_"), strings.ReplaceAll(m.Status, " ", "-"))
	hasNode := len(f.Systems)+len(f.Clusters) == 0 || slices.ContainsFunc(m.Nodes, f.keepsNode)
	return !f.Unmatched && allows(f.Zones, m.Zone) && allows(f.Pools, m.Pool) && !lacksTag && hasStatus && hasNode
}

func (f Filter) keepsNode(n Node) bool {
	ofSystem := allows(f.Systems, n.System) || n.System == Talos && allows(f.Systems, Kubernetes)
	return ofSystem && allows(f.Clusters, n.Connection, n.Cluster)
}

// allows is true if nothing is wanted, or one of the names is, in any case.
func allows(wanted []string, names ...string) bool {
	return len(wanted) == 0 || slices.ContainsFunc(wanted, func(w string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return name != "" && strings.EqualFold(w, name) })
	})
}
