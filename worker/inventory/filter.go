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

// statuses are MAAS's, as statusKey spells them.
var statuses = strings.Fields(`new commissioning failed_commissioning missing ready reserved deployed retired broken deploying allocated
	failed_deployment releasing releasing_failed disk_erasing failed_disk_erasing rescue_mode entering_rescue_mode
	failed_to_enter_rescue_mode exiting_rescue_mode failed_to_exit_rescue_mode testing failed_testing`)

func statusKey(status string) string {
	return strings.ToLower(strings.NewReplacer(" ", "_", "-", "_").Replace(status))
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
	for _, status := range f.Statuses {
		// A later MAAS may have more.
		inUse := func(h *Host) bool { return statusKey(h.StatusName) == statusKey(status) }
		if !slices.Contains(statuses, statusKey(status)) && !slices.ContainsFunc(site.Hosts, inUse) {
			return api.Errorf(api.InvalidInput, "status: there is no %q; %s", status, text.Suggest(status, statuses))
		}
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
	hasStatus := len(f.Statuses) == 0 || slices.ContainsFunc(f.Statuses, func(status string) bool { return statusKey(status) == statusKey(m.Status) })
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
