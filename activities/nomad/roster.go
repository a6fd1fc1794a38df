package nomad

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/topology"
)

// The activities for a client whose machine is leaving.
var (
	// ListHosts lists the clients with what their machines can be known by.
	ListHosts = task.Read(Tasks, "NomadListHosts", "List the Nomad clients", (*Client).listHosts)
	// AwaitDown waits until Nomad has given a client up, or no longer has it.
	AwaitDown = task.Wait(Tasks, "NomadAwaitDown", (*Client).awaitDown)
)

// Host is a client and its machine.
type Host struct {
	ID string `json:"id"`
	identity.Marks
	Status   string `json:"status"`
	Eligible bool   `json:"eligible,omitempty"`
	Draining bool   `json:"draining,omitempty"`
}

// Alive reports whether Nomad hears from the client.
func (h Host) Alive() bool {
	return h.Status != nomadapi.NodeStatusDown && h.Status != nomadapi.NodeStatusDisconnected
}

// Node is the client as package topology compares it.
func (h Host) Node() *topology.Node {
	return &topology.Node{Marks: h.Marks, ID: h.ID, Alive: h.Alive(), TakesWork: h.Alive() && h.Eligible, State: h.state()}
}

func (h Host) state() topology.State {
	switch {
	case h.Status == nomadapi.NodeStatusDown:
		return topology.Down
	case h.Status == nomadapi.NodeStatusDisconnected:
		return topology.Disconnected
	case h.Status != nomadapi.NodeStatusReady:
		return topology.NotReady
	case h.Draining:
		return topology.Draining
	case !h.Eligible:
		return topology.Ineligible
	default:
		return topology.Ready
	}
}

// HostQuery keeps a large cluster's list out of each machine's history. Its zero value asks for all.
type HostQuery struct {
	// Like picks the clients that are, or may be, this machine, and Named those that answer to a name.
	Like  identity.Marks `json:"like,omitzero"`
	Named string         `json:"named,omitempty"`
}

// hostStub has the fields of a listed node that Nomad's Go package leaves out.
type hostStub struct {
	ID, Name, Address, Datacenter, Status, SchedulingEligibility string
	Drain                                                        bool

	NodeResources struct {
		NodeNetworks []struct {
			Mode, MacAddress string
			Addresses        []struct{ Address string }
		}
	}
}

func (h hostStub) host() Host {
	host := Host{ID: h.ID, Status: h.Status, Draining: h.Drain, Eligible: h.SchedulingEligibility == nomadapi.NodeSchedulingEligible}
	host.Name, host.Addresses = h.Name, []string{h.Address}
	for _, network := range h.NodeResources.NodeNetworks {
		// The others are bridges and CNI networks, which are alike on every client.
		if network.Mode != "host" {
			continue
		}
		host.MACs = append(host.MACs, network.MacAddress)
		for _, address := range network.Addresses {
			host.Addresses = append(host.Addresses, address.Address)
		}
	}
	host.MACs, host.Addresses = distinct(host.MACs), distinct(host.Addresses)
	return host
}

func (c *Client) hostStubs(ctx context.Context) ([]hostStub, error) {
	return read(ctx, c, "the nodes", "", func(q *nomadapi.QueryOptions) (stubs []hostStub, meta *nomadapi.QueryMeta, err error) {
		q.Params = map[string]string{"resources": "true"}
		meta, err = c.api.Raw().Query("/v1/nodes", &stubs, q)
		if statusOf(err) == http.StatusNotFound {
			// Whatever answers there is not Nomad, which must not pass for a cluster without clients.
			err = classify("list the nodes", err)
		}
		return stubs, meta, err
	})
}

func (c *Client) listHosts(ctx context.Context, in HostQuery) ([]Host, error) {
	stubs, err := c.hostStubs(ctx)
	hosts := make([]Host, len(stubs))
	for i, stub := range stubs {
		hosts[i] = stub.host()
	}
	hosts = slices.DeleteFunc(hosts, func(h Host) bool {
		return in.Like.Name != "" && h.Node().Compare(in.Like) == identity.Match{} && !h.Node().AnswersTo(in.Named)
	})
	slices.SortFunc(hosts, func(a, b Host) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return hosts, err
}

func (c *Client) awaitDown(ctx context.Context, ref NodeRef) (task.None, error) {
	return task.None{}, watch(ctx, func() (string, blocker, error) {
		node, changed, err := c.readNode(ctx, ref.ID)
		if err != nil || node == nil || node.Status == nomadapi.NodeStatusDown {
			return "", nil, err
		}
		return "node " + ref.Name + " is " + node.Status, changed, nil
	})
}

// nodePlugins names the CSI node plugins that a client hosts. One that a drain
// has stopped counts too, for as long as Nomad remembers it: its data is still there.
func (s nodeSurvey) nodePlugins() []string {
	ids := slices.Collect(maps.Keys(s.node.CSINodePlugins))
	for _, a := range s.allocs {
		ids = append(ids, nodePluginsOf(a)...)
	}
	return distinct(ids)
}

func nodePluginsOf(a *nomadapi.Allocation) (ids []string) {
	for _, t := range cmp.Or(a.Job.LookupTaskGroup(a.TaskGroup), &nomadapi.TaskGroup{}).Tasks {
		if config := t.CSIPluginConfig; config != nil && config.Type != nomadapi.CSIPluginTypeController {
			ids = append(ids, config.ID)
		}
	}
	return ids
}
