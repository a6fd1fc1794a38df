package maintenance

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/budget"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Pick lists the rows of a roll: the one given, for each node of the connection that the selection finds.
func Pick(r *run.Run, selection api.Selection, row api.Row) (rows []api.Row, _ error) {
	template := row.(*api.MaintainInput)
	all, err := listNodes(r, template, selection.Labels)
	if err != nil {
		return nil, err
	}
	hint := hintOfZones(all, selection.Zone)
	inMAAS := api.Selection{Pool: selection.Pool, Tags: selection.Tags}
	if inZone := func(n picked) bool { return n.Domain == selection.Zone }; selection.Zone != "" && slices.ContainsFunc(all, inZone) {
		all = slices.DeleteFunc(all, func(n picked) bool { return !inZone(n) })
	} else if r.Pin(maas.System) != "" {
		inMAAS.Zone = selection.Zone
	} else if selection.Zone != "" {
		all = nil
	}
	if inMAAS.String() != "" {
		if all, err = keepOnMachines(r, all, inMAAS); api.IsType(err, api.NotFound) && hint != "" {
			return nil, api.AsError(err).WithHint("%s", hint)
		} else if err != nil {
			return nil, err
		}
	}
	// Nomad lists its clients by their IDs.
	slices.SortStableFunc(all, func(a, b picked) int { return cmp.Compare(a.Name, b.Name) })
	for _, n := range all {
		one := *template
		one.Node, one.System = n.Name, n.system
		rows = append(rows, &one)
	}
	if len(rows) == 0 {
		// A slip in a label would otherwise pass for a roll that is done.
		return nil, api.Errorf(api.NotFound, "connection %q has no node to %s with the selection: %s", r.Connection(), template.Work(), selection).
			WithHint("%s", cmp.Or(hint, "`slipway machine list` shows the nodes"))
	}
	return rows, nil
}

// hintOfZones names the clusters' own zones, if there are any and the wanted one is not among them.
func hintOfZones(all []picked, zone string) string {
	var zones []string
	for _, n := range all {
		if n.Domain != "" && !slices.Contains(zones, n.Domain) {
			zones = append(zones, n.Domain)
		}
	}
	if zone == "" || len(zones) == 0 || slices.Contains(zones, zone) {
		return ""
	}
	return "for a Kubernetes zone or a Nomad datacenter, " + text.Suggest(zone, zones)
}

type picked struct {
	budget.Node
	system api.Scheduler
}

func listNodes(r *run.Run, in *api.MaintainInput, labels []string) (all []picked, _ error) {
	schedulers, err := find.Schedulers(r, SchedulerOf(in))
	if err != nil {
		return nil, err
	}
	for _, system := range schedulers {
		var nodes []budget.Node
		if system == api.Nomad {
			nodes, err = run.Do(r, nomad.Census, labels)
		} else {
			nodes, err = run.Do(r, kube.Census, kube.Counting{Selector: strings.Join(labels, ","), OnlyTalos: in.Upgrade != ""})
		}
		if err != nil {
			return nil, err
		}
		live := map[string]bool{}
		for _, n := range nodes {
			live[n.Name] = live[n.Name] || !n.Down
		}
		for _, n := range nodes {
			// A client that is down under the name of a live one is left from an earlier installation.
			if !n.Down || !live[n.Name] {
				all = append(all, picked{n, system})
			}
		}
	}
	return all, nil
}

// keepOnMachines keeps the nodes that run on the machines which a selection finds in MAAS.
func keepOnMachines(r *run.Run, all []picked, selection api.Selection) ([]picked, error) {
	if r.Pin(maas.System) == "" {
		return nil, api.Errorf(api.InvalidSettings, "a pool and a tag are MAAS's, and connection %q has none", r.Connection()).WithHint("pick by a zone or a label")
	}
	found, err := run.Do(r, maas.Pick, maas.Picking{Selection: selection})
	if err != nil || found.More {
		return nil, cmp.Or[error](err, api.Errorf(api.InvalidInput, "select: more than %d machines have %s; pick fewer", len(found.Machines), selection))
	}
	clusters, on := find.Survey(r, identity.Marks{}, "").Clusters, map[string]bool{}
	for some := range slices.Chunk(found.Machines, api.PageRows) {
		var ids []string
		for _, m := range some {
			ids = append(ids, m.SystemID)
		}
		machines, err := run.Do(r, maas.IdentifyAll, ids)
		if err != nil {
			return nil, err
		}
		for _, m := range machines {
			for _, f := range topology.Match(m, clusters, "") {
				switch f.Kind {
				case topology.Unreachable:
					return nil, f.Cluster.Trouble
				case topology.Doubtful:
					return nil, api.Errorf(api.NodeUnproven, "%s may be the machine %s, and nothing proves it", f.Node, m.Name).WithHint("pick by a label, or give a list")
				case topology.Proven:
					on[cmp.Or(f.Node.ID, f.Node.Name)] = true
				default:
				}
			}
		}
	}
	return slices.DeleteFunc(all, func(n picked) bool { return !on[n.ID] }), nil
}
