package inventory

import (
	"context"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/internal/topology"
)

// Listing is what `slipway machine list --json` prints. No list in it is null.
type Listing struct {
	Machines []Machine `json:"machines"`
	// Unmatched are the nodes that no machine in MAAS is.
	Unmatched []Node `json:"unmatched"`
	// Unchecked are the nodes for which none was found, where there is no MAAS or a system could not be asked.
	Unchecked   []Node        `json:"unchecked"`
	Unreachable []Unreachable `json:"unreachable"`
}

// Machine is a machine in MAAS, and what it is in the clusters.
type Machine struct {
	Hostname   string   `json:"hostname"`
	SystemID   string   `json:"system_id"`
	Connection string   `json:"connection"`
	Status     string   `json:"status"`
	PowerState string   `json:"power_state"`
	Serial     string   `json:"serial"`
	Zone       string   `json:"zone"`
	Pool       string   `json:"pool"`
	Domain     string   `json:"domain"`
	Tags       []string `json:"tags"`
	OS         string   `json:"os"`
	Addresses  []string `json:"addresses"`
	Nodes      []Node   `json:"nodes"`
}

// The systems that a node can be of. A Talos node is a Kubernetes Node too.
const (
	Nomad      = "nomad"
	Talos      = "talos"
	Kubernetes = "kubernetes"
)

// Match is how sure it is that a node is a machine.
type Match string

// The matches.
const (
	Proven   Match = "proven"
	Doubtful Match = "doubtful"
	// Earlier is a node that is left from an earlier installation on the machine.
	Earlier Match = "earlier"
)

// Node is a node of any scheduler.
type Node struct {
	System     string `json:"system"`
	Connection string `json:"connection"`
	// Cluster is the name of a Talos cluster, and ID that of a Nomad client.
	Cluster      string         `json:"cluster,omitempty"`
	Name         string         `json:"name"`
	ID           string         `json:"id,omitempty"`
	State        topology.State `json:"state"`
	ControlPlane bool           `json:"control_plane,omitempty"`
	// Match and Evidence are set for a machine's node.
	Match    Match  `json:"match,omitempty"`
	Evidence string `json:"evidence,omitempty"`
}

// List surveys every system. Its error is about the filter or the settings: check the listing's Incomplete too.
func (r *Reader) List(ctx context.Context, filter Filter) (Listing, error) {
	if err := r.RequireAny(); err != nil {
		return Listing{}, err
	}
	if err := filter.check(); err != nil {
		return Listing{}, err
	}
	site := r.Survey(ctx, (*maas.Client).Records)
	if err := filter.checkAgainst(site); err != nil {
		return Listing{}, err
	}
	return site.list(filter), ctx.Err()
}

// Incomplete is an error if a system could not be asked, so that machines or nodes may be missing.
func (l Listing) Incomplete() error { return incomplete(l.Unreachable) }

func incomplete(unreachable []Unreachable) error {
	if len(unreachable) == 0 {
		return nil
	}
	var names []string
	for _, u := range unreachable {
		names = append(names, u.Name())
	}
	return api.Errorf(api.SystemUnavailable, "the answer is incomplete: %s could not be asked", text.Few(names, 5)).
		WithHint("`slipway doctor` checks each connection")
}

func (s *Site) list(filter Filter) Listing {
	listing := Listing{Machines: []Machine{}, Unmatched: []Node{}, Unchecked: []Node{}, Unreachable: append([]Unreachable{}, s.Unreachable...)}
	placed := map[*topology.Node]bool{}
	for _, host := range s.Hosts {
		for _, found := range host.shown() {
			placed[found.Node] = true
		}
		if m := host.machine(); filter.keepsMachine(m) {
			listing.Machines = append(listing.Machines, m)
		}
	}
	for _, cluster := range s.Clusters {
		for _, seen := range cluster.Nodes {
			switch node := nodeOf(seen); {
			case placed[seen] || filter.isOfMachines() || !filter.keepsNode(node):
			case s.AllMachines && !cluster.Partial:
				listing.Unmatched = append(listing.Unmatched, node)
			default:
				listing.Unchecked = append(listing.Unchecked, node)
			}
		}
	}
	return listing
}

// shown leaves out a namesake in a cluster where another node is proven to be the machine.
func (h *Host) shown() topology.Findings {
	return h.Nodes.Where(func(f topology.Finding) bool { return f.Kind != topology.Unmatched || f.Proof != "" })
}

func (h *Host) machine() Machine {
	m := Machine{
		Hostname: h.Hostname, SystemID: h.SystemID, Connection: h.Connection, Status: h.StatusName, PowerState: h.PowerState, Serial: h.Serial(),
		Zone: h.Zone.Name, Pool: h.Pool.Name, Domain: h.Domain.Name, OS: h.System(),
		Tags: append([]string{}, h.Tags...), Addresses: append([]string{}, h.Addresses...), Nodes: []Node{},
	}
	for _, found := range h.shown() {
		node := nodeOf(found.Node)
		node.Match, node.Evidence = Earlier, found.Proof+found.Doubt
		switch found.Kind {
		case topology.Proven:
			node.Match = Proven
		case topology.Doubtful:
			node.Match = Doubtful
		}
		m.Nodes = append(m.Nodes, node)
	}
	return m
}

func nodeOf(seen *topology.Node) Node {
	node := Node{
		System: seen.Cluster.System, Connection: seen.Cluster.Connection, Cluster: seen.Cluster.Name,
		Name: seen.Name, ID: seen.ID, State: seen.State, ControlPlane: seen.ControlPlane,
	}
	if seen.Plain {
		node.System = Kubernetes
	}
	return node
}
