package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/workflows/run"
)

// schedulers are the systems that a machine is looked for in.
var schedulers = []string{talos.System, kube.System, nomad.System}

// scheduler is one cluster that may have the machine, as it was surveyed.
type scheduler struct {
	// system is Nomad's or Talos's, which stands for its Kubernetes too.
	system, connection string
	label              string
	nodes              []*hostedNode
	// view is set for Talos. lacks then names the system of the two that the connection does not have, if any.
	view  *clusterView
	lacks string
}

// hostedNode is a scheduler's node, with what it knows of the machine beneath.
type hostedNode struct {
	in *scheduler
	identity.Marks
	// alive is false for a node that does not answer.
	alive bool
	// host is set for Nomad, and entry for Talos.
	host  nomad.Host
	entry *rosterEntry
}

func (n *hostedNode) String() string {
	if n.host.ID != "" {
		return fmt.Sprintf("node %s (%.8s) of %s", n.Name, n.host.ID, n.in.label)
	}
	return "node " + n.Name + " of " + n.in.label
}

// key tells whether two surveys found the same node.
func (n *hostedNode) key() string {
	return n.in.connection + "/" + n.in.system + "/" + cmp.Or(n.host.ID, n.Name)
}

// clusterConnections lists the connections that have any of the systems. Where several lead to one cluster, the first stands for all.
func clusterConnections(r *run.Run, systems ...string) (names []string) {
	var seen []string
	for _, system := range systems {
		for _, name := range r.Connections(system) {
			var pins string
			for _, system := range systems {
				pins += r.On(name).Pin(system) + " "
			}
			if !slices.Contains(seen, pins) {
				seen, names = append(seen, pins), append(names, name)
			}
		}
	}
	return names
}

func hasSchedulers(r *run.Run) bool { return len(clusterConnections(r, schedulers...)) > 0 }

// surveySchedulers asks every cluster that the run is pinned to. With a machine
// in the query it looks closely only at what may be that machine; with none, at everything.
func surveySchedulers(r *run.Run, query nomad.HostQuery) (all []*scheduler, err error) {
	for _, name := range clusterConnections(r, nomad.System) {
		s := &scheduler{system: nomad.System, connection: name, label: "Nomad at " + r.On(name).Pin(nomad.System)}
		if err := s.surveyNomad(r.On(name), query); err != nil {
			return nil, s.errUnasked(err)
		}
		all = append(all, s)
	}
	for _, name := range clusterConnections(r, clusterSystems...) {
		s := &scheduler{system: talos.System, connection: name, label: fmt.Sprintf("the cluster of connection %q", name)}
		if err := s.surveyTalos(r.On(name), query.Like); err != nil {
			return nil, s.errUnasked(err)
		}
		// A connection with half of a cluster's settings adds nothing to one that has both.
		if s.lacks == "" || !s.coveredElsewhere(r) {
			all = append(all, s)
		}
	}
	return all, nil
}

func (s *scheduler) coveredElsewhere(r *run.Run) bool {
	has := kube.System
	if s.lacks == kube.System {
		has = talos.System
	}
	return slices.ContainsFunc(r.Connections(s.lacks), func(name string) bool { return r.On(name).Pin(has) == r.On(s.connection).Pin(has) })
}

func (s *scheduler) errUnasked(err error) error {
	failure := *api.AsError(err)
	if failure.Type != api.Cancelled {
		failure.Message = s.label + " cannot be asked what runs on the machine: " + failure.Message
	}
	return &failure
}

func (s *scheduler) surveyNomad(r *run.Run, query nomad.HostQuery) error {
	hosts, err := run.Do(r, nomad.ListHosts, query)
	for _, host := range hosts {
		s.nodes = append(s.nodes, &hostedNode{in: s, Marks: host.Marks, alive: host.Alive(), host: host})
	}
	return err
}

func (s *scheduler) surveyTalos(r *run.Run, machine identity.Marks) (err error) {
	v, request := &clusterView{}, talos.SurveyRequest{Probe: machine.Name == ""}
	switch {
	case r.Pin(talos.System) == "":
		s.lacks = talos.System
		v.kube, err = run.Do(r, kube.Survey, nil)
	case r.Pin(kube.System) == "":
		s.lacks = kube.System
		if v.Cluster, err = run.Do(r, talos.Survey, request); err == nil && v.Trouble == nil && len(v.Peers) == 0 {
			err = api.Errorf(api.SystemUnavailable, "its discovery is off, so only Kubernetes knows its workers").WithHint("give the connection a kubeconfig too")
		}
	default:
		v, err = surveyCluster(r, request)
	}
	if err != nil {
		return err
	}
	if err := v.trouble(); err != nil {
		return err
	}
	if s.view = v; v.Name != "" {
		s.label = "Talos cluster " + v.Name
	}
	v.dropSharedUUIDs(r)
	v.listNodes()
	var asked []*rosterEntry
	for _, e := range v.roster {
		if s.lacks != talos.System && mayBe(machine, e.marks()) {
			asked = append(asked, e)
		}
	}
	var machines []talos.Machine
	if len(asked) > 0 {
		if machines, err = inspectEntries(r, asked, talos.InspectRequest{Via: v.controlPlanes(nil)}); err != nil {
			return err
		}
	}
	for _, e := range v.roster {
		node := &hostedNode{in: s, Marks: e.marks(), alive: true, entry: e}
		configured := false
		if i := slices.Index(asked, e); i >= 0 {
			m := machines[i]
			node.alive = m.State != talos.Silent
			if configured = m.State == talos.Configured && e.identify(m) == nil; configured {
				node.UUID, node.MACs = cmp.Or(node.UUID, m.UUID), m.MACs
			}
		}
		// Discovery alone lists the wiped and the dead for half an hour. Without Kubernetes, it is all there is on a dead worker.
		if e.node != nil || e.member || configured || s.lacks == kube.System && !node.alive {
			s.nodes = append(s.nodes, node)
		}
	}
	return nil
}

func (e *rosterEntry) marks() identity.Marks {
	return identity.Marks{Name: e.name, UUID: e.hardware().UUID, Addresses: e.addresses}
}

// mayBe is false for a node that its UUID rules out, and that has nothing else of the machine's.
func mayBe(machine, node identity.Marks) bool {
	match := identity.Compare(machine, node)
	return !match.Contradicted || match.Doubt != "" || slices.ContainsFunc(node.Addresses, func(a string) bool { return slices.Contains(machine.Addresses, a) })
}

// sighting is a node that is, or may be, the machine.
type sighting struct {
	*hostedNode
	identity.Match
}

func (n *hostedNode) compare(machine identity.Marks) sighting {
	if n.entry == nil {
		return sighting{n, n.host.Compare(machine)}
	}
	return sighting{n, identity.Compare(machine, n.Marks)}
}

func (n *hostedNode) answersTo(name string) bool {
	return strings.EqualFold(n.Name, name) || n.host.AnswersTo(name)
}

func namedNode(in *api.DecommissionInput) string {
	if !in.Evacuate.On() {
		return ""
	}
	return in.Evacuate.Node
}

// locate finds the machine's nodes. It refuses wherever it would have to guess.
func locate(all []*scheduler, machine identity.Marks, in *api.DecommissionInput) ([]sighting, error) {
	named := namedNode(in)
	var found, doubts, namesakes []sighting
	for _, s := range all {
		proven, unproven, err := s.match(machine, named)
		if err != nil {
			return nil, err
		}
		found = append(found, proven...)
		for _, seen := range unproven {
			if seen.answersTo(named) {
				namesakes = append(namesakes, seen)
			}
			if seen.Doubt != "" && len(proven) == 0 {
				doubts = append(doubts, seen)
			}
		}
	}
	if named != "" && !slices.ContainsFunc(found, func(s sighting) bool { return s.answersTo(named) }) {
		picked, err := pickNamed(named, machine, namesakes, found)
		if err != nil && (!in.MissingOK || !api.IsType(err, api.NotFound)) {
			return nil, err
		}
		found = append(found, picked...)
	}
	for _, seen := range doubts {
		settled := slices.ContainsFunc(found, func(f sighting) bool { return f.in == seen.in || seen.Contradicted })
		if !settled && !in.AllowNamesake {
			return nil, api.Errorf(api.NodeUnproven, "%s may be %s: it %s", seen, machine.Name, seen.Doubt).
				WithHint("if it is, pass --evacuate --node %s (evacuate.node); if it is another machine, pass --allow-namesake (allow_namesake: true)", cmp.Or(seen.host.ID, seen.Name))
		}
	}
	return found, nil
}

// match sorts a cluster's nodes into those that are the machine and the rest.
func (s *scheduler) match(machine identity.Marks, named string) (proven, unproven []sighting, err error) {
	for _, node := range s.nodes {
		if seen := node.compare(machine); seen.Proof != "" {
			proven = append(proven, seen)
		} else {
			unproven = append(unproven, seen)
		}
	}
	live := slices.DeleteFunc(slices.Clone(proven), func(seen sighting) bool { return !seen.alive })
	chosen := slices.DeleteFunc(slices.Clone(proven), func(seen sighting) bool { return !seen.answersTo(named) })
	switch {
	case len(proven) <= 1:
		return proven, unproven, nil
	case len(live) == 1:
		// The others are what is left of earlier installations.
		return live, unproven, nil
	case len(chosen) == 1 && (chosen[0].alive || len(live) == 0):
		return chosen, unproven, nil
	}
	return nil, nil, api.Errorf(api.NodeUnproven, "%s could be %s, by %s, or %s, by %s", machine.Name, proven[0], proven[0].Proof, proven[1], proven[1].Proof).
		WithHint("say which with --evacuate --node NAME (evacuate.node); a Nomad client also answers to its ID")
}

// pickNamed takes the user's word for which node the machine is, unless the hardware says otherwise.
func pickNamed(named string, machine identity.Marks, namesakes, proven []sighting) ([]sighting, error) {
	var objection error
	possible := slices.DeleteFunc(namesakes, func(seen sighting) bool {
		i := slices.IndexFunc(proven, func(p sighting) bool { return p.in == seen.in })
		switch {
		case i >= 0:
			objection = api.Errorf(api.IdentityMismatch, "%s is not %s: by its %s it is %s", machine.Name, seen, proven[i].Proof, proven[i].Name)
		case seen.Contradicted:
			objection = api.Errorf(api.IdentityMismatch, "%s is not %s: their hardware UUIDs are %s and %s", machine.Name, seen, machine.UUID, seen.UUID)
		}
		return i >= 0 || seen.Contradicted
	})
	switch {
	case len(possible) == 1:
		possible[0].Proof = "name, as given in evacuate.node"
		return possible, nil
	case len(possible) > 1:
		return nil, api.Errorf(api.AmbiguousNode, "%s could mean %s or %s", named, possible[0], possible[1]).
			WithHint("name a Nomad client by its ID; otherwise take the node out with its own command first")
	case objection != nil:
		return nil, api.AsError(objection).WithHint("check evacuate.node")
	}
	return nil, api.Errorf(api.NotFound, "no configured cluster has a node %s", named).WithHint("check evacuate.node; if the node is already out, leave it out")
}
