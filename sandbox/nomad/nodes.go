package nomad

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// node is a client, both the server's record and the agent.
type node struct {
	Client
	id          string
	status      string
	eligible    bool
	drain       *api.DrainStrategy
	lastDrain   *api.DrainMetadata
	createIndex uint64
	purged      bool
	events      []*api.NodeEvent
	// unevaluated are the system jobs that the scheduler has not been asked to place on it again.
	unevaluated []*job

	// silent is true while the agent does not reach the server; silences counts those spells.
	silent   bool
	silences int
	// heardEligible is the eligibility that a silent agent last heard of.
	heardEligible bool
}

func (s *Sim) nodeByID(id string) *node {
	for _, n := range s.nodes {
		if n.id == id && !n.purged {
			return n
		}
	}
	return nil
}

func eligibility(n *node) string {
	if n.eligible {
		return api.NodeSchedulingEligible
	}
	return api.NodeSchedulingIneligible
}

// nodeStub has the server's NodeNetworks, which the API package's type lacks.
type nodeStub struct {
	api.NodeListStub
	NodeResources *nodeResources `json:",omitempty"`
}

type nodeResources struct{ NodeNetworks []nodeNetwork }

type nodeNetwork struct {
	Mode, Device, MacAddress string
	Addresses                []struct{ Alias, Address string }
}

func resourcesOf(n *node, r *request) *nodeResources {
	if r.param("resources") != "true" {
		return nil
	}
	return &nodeResources{NodeNetworks: []nodeNetwork{{Mode: "bridge"}, {
		Mode: "host", Device: "eth0", MacAddress: n.MAC,
		Addresses: []struct{ Alias, Address string }{{"default", n.Attributes["unique.network.ip-address"]}},
	}}}
}

func (s *Sim) listNodes(r *request) reply {
	if !r.readsNodes() {
		return denied
	}
	list := []nodeStub{}
	for _, n := range s.nodes {
		if !n.purged && strings.HasPrefix(n.id, r.param("prefix")) {
			list = append(list, nodeStub{NodeResources: resourcesOf(n, r), NodeListStub: api.NodeListStub{
				ID: n.id, Name: n.Name, Address: n.Attributes["unique.network.ip-address"], Datacenter: "dc1", NodePool: "default",
				Status: n.status, SchedulingEligibility: eligibility(n), Drain: n.drain != nil, LastDrain: n.lastDrain, CreateIndex: n.createIndex,
			}})
		}
	}
	return answer(list)
}

func (s *Sim) readNode(r *request) reply {
	n := s.nodeByID(r.id)
	switch {
	case !r.readsNodes():
		return denied
	case len(r.id) != len(s.root):
		return refuse("node lookup failed: index error: UUID must be 36 characters")
	case n == nil:
		return missing("node")
	}
	out := api.Node{
		ID: n.id, Name: n.Name, Datacenter: "dc1", NodePool: "default", Attributes: map[string]string{"unique.hostname": n.Name},
		Status: n.status, SchedulingEligibility: eligibility(n), Drain: n.drain != nil, DrainStrategy: n.drain, LastDrain: n.lastDrain,
		CSIControllerPlugins: map[string]*api.CSIInfo{}, CSINodePlugins: map[string]*api.CSIInfo{}, CreateIndex: n.createIndex,
		Meta: n.Meta, Events: n.events,
	}
	maps.Copy(out.Attributes, n.Attributes)
	for _, a := range s.allocsWhere(func(a *alloc) bool { return a.node == n && pluginOf(a.group) != nil && a.process != nil }) {
		p := pluginOf(a.group)
		if p.Type != api.CSIPluginTypeNode {
			out.CSIControllerPlugins[p.ID] = controllerInfo(a)
		}
		if p.Type != api.CSIPluginTypeController {
			out.CSINodePlugins[p.ID] = nodeInfo(a)
		}
	}
	return answer(out)
}

// clientStats is answered by the client itself.
func (s *Sim) clientStats(r *request) reply {
	switch n := s.nodeByID(r.param("node_id")); {
	case !r.readsNodes():
		return denied
	case n == nil || n.silent:
		return fail(http.StatusNotFound, "No path to node")
	default:
		return answer(api.HostStats{})
	}
}

// nodeAllocs silently leaves out the namespaces that the token cannot read.
func (s *Sim) nodeAllocs(r *request) reply {
	if !r.readsNodes() {
		return denied
	}
	list := []*api.Allocation{}
	for _, a := range s.allocsWhere(func(a *alloc) bool { return a.node.id == r.id && r.can(*a.spec.Namespace, "read-job") }) {
		list = append(list, a.whole())
	}
	return answer(list)
}

// changeNode checks what the three node writes have in common.
func (s *Sim) changeNode(r *request, change func(*node) error) reply {
	n := s.nodeByID(r.id)
	switch {
	case !r.writesNodes():
		return denied
	case n == nil:
		return refuse("node not found")
	}
	if err := change(n); err != nil {
		return refuse("%v", err)
	}
	return answer(api.NodeDrainUpdateResponse{NodeModifyIndex: s.touch(nodeTable)})
}

func (s *Sim) drainNode(r *request) reply {
	body, ok := decode[api.NodeUpdateDrainRequest](r)
	if !ok {
		return malformed
	}
	return s.changeNode(r, func(n *node) error {
		if body.DrainSpec != nil {
			s.startDrain(n, *body.DrainSpec)
		} else {
			if body.MarkEligible {
				s.makeEligible(n)
			}
			if n.drain == nil {
				return nil
			}
			endDrain(n, api.DrainStatusCanceled)
		}
		n.lastDrain.AccessorID = "token:" + r.token.AccessorID
		if len(body.Meta) > 0 {
			n.lastDrain.Meta = body.Meta
		}
		return nil
	})
}

// startDrain restarts the deadline of a drain that is under way.
func (s *Sim) startDrain(n *node, spec api.DrainSpec) {
	now := time.Now().UTC()
	drain := &api.DrainStrategy{DrainSpec: spec, StartedAt: now}
	if n.drain != nil {
		drain.StartedAt = n.drain.StartedAt
	} else {
		n.lastDrain = &api.DrainMetadata{StartedAt: now.Truncate(time.Second), Status: api.DrainStatusDraining}
		n.events = append(n.events, &api.NodeEvent{Message: "Node drain strategy set"})
	}
	n.drain, n.eligible, n.lastDrain.UpdatedAt = drain, false, now.Truncate(time.Second)
	if spec.Deadline > 0 {
		drain.ForceDeadline = now.Add(spec.Deadline)
		s.spawn(func() {
			if s.sleep(spec.Deadline) {
				s.schedule()
			}
		})
	}
}

func endDrain(n *node, status api.DrainStatus) {
	n.drain, n.lastDrain.Status, n.lastDrain.UpdatedAt = nil, status, time.Now().UTC().Truncate(time.Second)
}

// advanceDrain moves services, lets batch jobs run to the deadline, and stops
// system jobs and plugins as soon as the rest is final, unmounted or not.
func (s *Sim) advanceDrain(n *node) {
	if n.drain == nil {
		return
	}
	forced := n.drain.Deadline < 0 || n.drain.Deadline > 0 && !time.Now().Before(n.drain.ForceDeadline)
	left := s.allocsWhere(func(a *alloc) bool { return a.node == n && !a.final() })
	busy := false
	for _, a := range left {
		if *a.spec.Type == api.JobTypeSystem || pluginOf(a.group) != nil {
			continue
		}
		busy = true
		if *a.spec.Type == api.JobTypeService && a.live() {
			s.migrate(a)
		}
	}
	if busy && !forced {
		return
	}
	for _, a := range left {
		if a.live() && (*a.spec.Type != api.JobTypeSystem || !n.drain.IgnoreSystemJobs) {
			s.migrate(a)
		}
	}
	endDrain(n, api.DrainStatusComplete)
	s.touch(nodeTable)
}

func (s *Sim) setEligibility(r *request) reply {
	body, ok := decode[api.NodeUpdateEligibilityRequest](r)
	if !ok {
		return malformed
	}
	return s.changeNode(r, func(n *node) error {
		eligible := body.Eligibility == api.NodeSchedulingEligible
		if eligible && n.drain != nil {
			return fmt.Errorf("can not set node's scheduling eligibility to %s while it is draining", body.Eligibility)
		}
		if eligible != n.eligible {
			n.events = append(n.events, &api.NodeEvent{Message: "Node marked as " + body.Eligibility + " for scheduling"})
		}
		if eligible {
			s.makeEligible(n)
		}
		n.eligible = eligible
		return nil
	})
}

// purgeNode checks nothing. A live agent registers again at its next heartbeat.
func (s *Sim) purgeNode(r *request) reply {
	return s.changeNode(r, func(n *node) error {
		n.purged, n.drain = true, nil
		s.lose(n)
		if !n.silent {
			n.heardEligible = n.eligible
			s.spawn(func() {
				if s.sleep(s.opts.Phase) && !n.silent {
					s.heartbeat(n)
				}
			})
		}
		return nil
	})
}

// lose gives up a node's allocations. Only claim collection frees their claims,
// and it does not unmount.
func (s *Sim) lose(n *node) {
	const collectAfter = 5
	for _, a := range s.allocsWhere(func(a *alloc) bool { return a.node == n && !a.final() }) {
		a.status = api.AllocClientStatusLost
		s.stop(a)
	}
	s.spawn(func() {
		if !s.sleep(collectAfter * s.opts.Phase) {
			return
		}
		for _, v := range slices.Collect(maps.Values(s.volumes)) {
			for _, a := range v.holders() {
				if a.node == n && n.silent {
					s.free(a, v)
				}
			}
		}
	})
}

func (s *Sim) heartbeat(n *node) {
	n.status = api.NodeStatusReady
	index := s.touch(nodeTable, allocTable)
	if n.purged {
		n.purged, n.createIndex, n.lastDrain, n.eligible = false, index, nil, n.heardEligible
	}
	for _, a := range s.allocsWhere(func(a *alloc) bool { return a.node == n && a.status == api.AllocClientStatusUnknown }) {
		a.status = api.AllocClientStatusRunning
	}
	s.schedule()
}

// missHeartbeats marks a silent node down, or first disconnected if a job on it asks for that.
func (s *Sim) missHeartbeats(n *node) {
	spell := n.silences
	still := func(d time.Duration) bool { return s.sleep(d) && n.silent && n.silences == spell }
	if !still(2 * s.opts.Phase) {
		return
	}
	var grace time.Duration
	for _, a := range s.allocsWhere(func(a *alloc) bool { return a.node == n && a.live() }) {
		if d := a.group.Disconnect; d != nil && d.LostAfter != nil && *d.LostAfter > 0 {
			a.status, grace = api.AllocClientStatusUnknown, max(grace, *d.LostAfter)
		}
	}
	if grace > 0 {
		n.status = api.NodeStatusDisconnected
		for _, a := range s.allocsWhere(func(a *alloc) bool { return a.node == n && a.live() && a.status != api.AllocClientStatusUnknown }) {
			a.status = api.AllocClientStatusLost
			s.stop(a)
		}
		s.touch(nodeTable, allocTable)
		if !still(grace) {
			return
		}
	}
	n.status = api.NodeStatusDown
	s.touch(nodeTable)
	s.lose(n)
	s.schedule()
}

// Silence cuts a client off from the server, or lets it back. Its tasks and
// mounts carry on meanwhile. It reports whether there is such a client.
func (s *Sim) Silence(name string, silent bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A machine that was installed again has left a client of the same name behind.
	var n *node
	for _, other := range s.nodes {
		if other.Name == name {
			n = other
		}
	}
	switch {
	case n == nil:
		return false
	case silent == n.silent:
	case silent:
		n.silent, n.heardEligible = true, n.eligible
		n.silences++
		s.spawn(func() { s.missHeartbeats(n) })
	default:
		n.silent = false
		s.heartbeat(n)
	}
	return true
}

// Register adds a client under a new ID, as an agent with an empty data directory does.
func (s *Sim) Register(c Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil {
		s.nodes = append(s.nodes, &node{Client: c, id: newID(), status: api.NodeStatusReady, eligible: true, createIndex: s.touch(nodeTable)})
		s.schedule()
	}
}

// SetPower turns a client's machine off or on. It reports whether there is such a client.
func (s *Sim) SetPower(name string, on bool) bool {
	if !on {
		s.storage.Crash(name)
	}
	return s.Silence(name, !on)
}
