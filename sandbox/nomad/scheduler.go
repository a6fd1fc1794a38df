package nomad

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// nodeMemoryMB is the only resource that the scheduler counts.
const nodeMemoryMB = 4096

// schedule stands for Nomad's scheduler and drainer. It runs after every change.
func (s *Sim) schedule() {
	for _, n := range s.nodes {
		s.advanceDrain(n)
	}
	for _, k := range sortedKeys(s.jobs) {
		j := s.jobs[k]
		for _, a := range s.allocsWhere(func(a *alloc) bool { return a.job == j && a.live() && !wanted(a) }) {
			s.stop(a)
		}
		if *j.spec().Stop || j.launches() {
			continue
		}
		for _, g := range j.spec().TaskGroups {
			if *j.spec().Type == api.JobTypeSystem {
				s.placeEverywhere(j, g)
			} else {
				s.placeCount(j, g)
			}
		}
	}
}

// wanted reports whether the job's current version still has a place for the allocation.
func wanted(a *alloc) bool {
	spec := a.job.spec()
	g := spec.LookupTaskGroup(*a.group.Name)
	return !*spec.Stop && g != nil && a.slot < *g.Count && reflect.DeepEqual(g.Volumes, a.group.Volumes) && constraintsHold(spec, g, a.node)
}

func (s *Sim) placeEverywhere(j *job, g *api.TaskGroup) {
	for _, n := range s.nodes {
		here := s.allocsWhere(func(a *alloc) bool { return a.of(j, g) && a.node == n && a.live() })
		if len(here) == 0 && !slices.Contains(n.unevaluated, j) && s.obstacle(j.spec(), g, 0, n, 0) == "" {
			s.place(j, g, 0, n)
		}
	}
}

func (s *Sim) placeCount(j *job, g *api.TaskGroup) {
	for slot := range *g.Count {
		var last *alloc
		if past := s.allocsWhere(func(a *alloc) bool { return a.of(j, g) && a.slot == slot }); len(past) > 0 {
			last = past[len(past)-1]
		}
		// A batch allocation that has ended runs again only for a new version.
		if last != nil && (last.live() || *j.spec().Type == api.JobTypeBatch && last.spec == j.spec()) {
			continue
		}
		at := slices.IndexFunc(s.nodes, func(n *node) bool { return s.obstacle(j.spec(), g, slot, n, 0) == "" })
		if at < 0 {
			continue
		}
		placed := s.place(j, g, slot, s.nodes[at])
		if last != nil {
			last.next = placed.id
		}
	}
}

func (s *Sim) place(j *job, g *api.TaskGroup, slot int, n *node) *alloc {
	a := &alloc{
		id: newID(), job: j, spec: j.spec(), group: g, slot: slot, node: n, created: time.Now().UnixNano(),
		desired: api.AllocDesiredStatusRun, status: api.AllocClientStatusPending, createIndex: s.touch(allocTable),
	}
	s.allocs = append(s.allocs, a)
	s.spawn(func() { s.runAlloc(a) })
	return a
}

func (s *Sim) stop(a *alloc) {
	a.desired = api.AllocDesiredStatusStop
	s.touch(allocTable)
}

func (s *Sim) migrate(a *alloc) {
	a.migrated = true
	s.stop(a)
}

// obstacle says why a node cannot take an allocation, or nothing if it can.
func (s *Sim) obstacle(spec *api.Job, g *api.TaskGroup, slot int, n *node, promisedMB int) string {
	if n.purged || n.status != api.NodeStatusReady || !n.eligible {
		return unavailable
	}
	if !constraintsHold(spec, g, n) {
		return "constraint"
	}
	for _, want := range csiRequests(g, slot) {
		v, ok := s.volumes[key{*spec.Namespace, want.Source}]
		if !ok {
			return "missing CSI Volume " + want.Source
		}
		if s.nodePlugin(v.plugin, n) == nil {
			return fmt.Sprintf("CSI plugin %s is missing from client %s", v.plugin, n.id)
		}
	}
	used := promisedMB + memoryOf(g)
	for _, a := range s.allocsWhere(func(a *alloc) bool { return a.node == n && a.live() }) {
		used += memoryOf(a.group)
	}
	if used > nodeMemoryMB {
		return exhausted
	}
	return ""
}

const (
	unavailable = "unavailable"
	exhausted   = "memory"
)

// unplaceable answers a job plan: the groups that would not find room, and why.
func (s *Sim) unplaceable(spec *api.Job) map[string]*api.AllocationMetric {
	failed, promised := map[string]*api.AllocationMetric{}, map[*node]int{}
	j := s.jobs[key{*spec.Namespace, *spec.ID}]
	for _, g := range spec.TaskGroups {
		for slot := range *g.Count {
			stays := s.allocsWhere(func(a *alloc) bool {
				return a.of(j, g) && a.slot == slot && a.live() && constraintsHold(spec, g, a.node)
			})
			if len(stays) > 0 {
				continue
			}
			if n, metric := s.pick(spec, g, slot, promised); n != nil {
				promised[n] += memoryOf(g)
			} else {
				failed[*g.Name] = metric
			}
		}
	}
	return failed
}

func (s *Sim) pick(spec *api.Job, g *api.TaskGroup, slot int, promised map[*node]int) (*node, *api.AllocationMetric) {
	metric := &api.AllocationMetric{ConstraintFiltered: map[string]int{}, DimensionExhausted: map[string]int{}}
	for _, n := range s.nodes {
		switch why := s.obstacle(spec, g, slot, n, promised[n]); why {
		case "":
			return n, nil
		case unavailable:
			continue
		case exhausted:
			metric.DimensionExhausted[why]++
		case "constraint":
			c := brokenConstraint(spec, g, n)
			metric.ConstraintFiltered[c.LTarget+" "+c.Operand+" "+c.RTarget]++
		default:
			metric.ConstraintFiltered[why]++
		}
		metric.NodesEvaluated++
	}
	return nil, metric
}

func constraintsHold(spec *api.Job, g *api.TaskGroup, n *node) bool {
	return brokenConstraint(spec, g, n) == nil
}

// brokenConstraint understands = and != on a node's name, ID and attributes. Other constraints hold.
func brokenConstraint(spec *api.Job, g *api.TaskGroup, n *node) *api.Constraint {
	for _, c := range slices.Concat(spec.Constraints, g.Constraints) {
		have, known := map[string]string{"${node.unique.name}": n.Name, "${node.unique.id}": n.id}[c.LTarget]
		if name, ok := strings.CutPrefix(c.LTarget, "${attr."); ok {
			have, known = n.Attributes[strings.TrimSuffix(name, "}")]
		}
		if known && (c.Operand == "=" && have != c.RTarget || c.Operand == "!=" && have == c.RTarget) {
			return c
		}
	}
	return nil
}

func memoryOf(g *api.TaskGroup) (mb int) {
	for _, t := range g.Tasks {
		mb += *t.Resources.MemoryMB
	}
	return mb
}

// csiRequests returns the CSI volumes that one allocation of a group mounts.
func csiRequests(g *api.TaskGroup, slot int) (wants []api.VolumeRequest) {
	for _, v := range g.Volumes {
		if v.Type != "csi" {
			continue
		}
		want := *v
		if v.PerAlloc {
			want.Source = fmt.Sprintf("%s[%d]", v.Source, slot)
		}
		wants = append(wants, want)
	}
	return wants
}

func pluginOf(g *api.TaskGroup) *api.TaskCSIPluginConfig {
	for _, t := range g.Tasks {
		if t.CSIPluginConfig != nil {
			return t.CSIPluginConfig
		}
	}
	return nil
}
