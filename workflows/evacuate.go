package workflows

import (
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/workflows/run"
)

// evacuation is the part of a decommission that lies outside MAAS. Its steps are those of DrainNode and ScaleDownCluster.
type evacuation struct {
	*decommission
	marks identity.Marks
	nodes []sighting
	found maas.RetirementPlan

	// leaving are the steps before MAAS's, and purges those that need the machine off.
	leaving, purges []run.Step
	// stillOut are the guards of the release: a machine that is back in service must not be erased.
	stillOut []func(*run.Run) error
	facts    []api.NodeFacts
	// wipes is true when Talos itself wipes the machine.
	wipes bool
	// cutting is true once a dead node's power may have been cut.
	cutting bool
}

// search looks for the machine in every cluster that the run is pinned to.
func (d *decommission) search(r *run.Run) (e *evacuation, err error) {
	e = &evacuation{decommission: d}
	var all []*scheduler
	if hasSchedulers(r) {
		if e.marks, err = run.Do(r, maas.Identify, d.SystemID); err != nil || e.marks.Name == "" {
			return e, err
		}
		e.marks.TrustPlaceholders = !r.Since(run.SecondEdition)
		if all, err = surveySchedulers(r, nomad.HostQuery{Like: e.marks, Named: namedNode(d.in)}); err != nil {
			return e, err
		}
	}
	in := *d.in
	// A named node may be gone from a machine that was released. On one that is still deployed, it is likelier a slip.
	in.MissingOK = in.MissingOK && d.Status != maas.Deployed
	if e.nodes, err = locate(all, e.marks, &in); err != nil {
		return e, err
	}
	for _, n := range e.nodes {
		switch {
		case n.in.lacks != "":
			return e, api.Errorf(api.MachineInUse, "%s is %s, by its %s", d.Hostname, n, n.Proof).
				WithHint("an evacuation needs both a talosconfig and a kubeconfig, and connection %q has no %s settings; add them, or remove the node by other means", n.in.connection, n.in.lacks)
		case !d.in.Evacuate.On():
			return e, api.Errorf(api.MachineInUse, "%s is %s, by its %s", d.Hostname, n, n.Proof).
				WithHint("to take it out of that first, pass --evacuate (evacuate: true)")
		}
	}
	return e, nil
}

// locks are those that DrainNode and ScaleDownCluster would take.
func (e *evacuation) locks() (locks []run.Lock) {
	for _, n := range e.nodes {
		if n.entry != nil {
			locks = append(locks, run.LocksOn(n.in.connection, clusterNodeLocks(n.entry.name, n.entry.address()))...)
		} else {
			locks = append(locks, run.LocksOn(n.in.connection, nomadNodeLocks(n.host.ID))...)
		}
	}
	return locks
}

func (e *evacuation) keys() (keys []string) {
	for _, n := range e.nodes {
		keys = append(keys, n.key())
	}
	return keys
}

// plan checks every cluster's guards. found is MAAS's part of the plan.
func (e *evacuation) plan(r *run.Run, found maas.RetirementPlan) error {
	e.found = found
	fence, err := e.fence(r)
	if err != nil {
		return err
	}
	e.leaving = fence
	for _, n := range e.nodes {
		planNode := e.planNomad
		if n.entry != nil {
			planNode = e.planTalos
		}
		steps, err := planNode(r.On(n.in.connection), n)
		if err != nil {
			return err
		}
		if len(steps) > 0 {
			steps[0].Details = append(steps[0].Details, e.Hostname+" is "+n.String()+", by its "+n.Proof)
		}
		e.leaving = append(e.leaving, run.StepsOn(n.in.connection, steps)...)
	}
	checks, err := e.planChecks(r)
	// While a storage plugin still runs, so that it can move its replicas; and before anything is past undoing.
	at := slices.IndexFunc(e.leaving, func(s run.Step) bool { return s.Irreversible || s.Name == drainSystemStep })
	if at < 0 {
		at = len(e.leaving)
	}
	e.leaving = slices.Insert(e.leaving, at, checks...)
	if i := slices.IndexFunc(e.leaving, func(s run.Step) bool { return s.Irreversible }); i >= 0 {
		// A drain can take hours, in which someone may lock the machine in MAAS.
		e.leaving[i] = e.leaving[i].After(e.unchanged)
	}
	// One unit, so that once any system is past its point of no return, all of them go forward.
	e.leaving = run.InParallel(0, run.InUnit("", e.leaving))
	return err
}

// fence returns the step that makes sure that a dead node is off before its work is given up.
// One that is only cut off would otherwise go on writing to volumes that others now hold.
func (e *evacuation) fence(r *run.Run) ([]run.Step, error) {
	dead := slices.IndexFunc(e.nodes, func(n sighting) bool { return !n.alive })
	live := slices.IndexFunc(e.nodes, func(n sighting) bool { return n.alive })
	switch {
	case len(e.nodes) > 0 && e.found.Power == maas.Off:
		return []run.Step{{Name: "confirm-off", Summary: "Check that " + e.Hostname + " is still powered off", Guard: e.requireOff}}, nil
	case dead < 0:
		return nil, nil
	case live >= 0:
		return nil, api.Errorf(api.MachineNotDead, "%s does not answer, but the machine lives on as %s", e.nodes[dead], e.nodes[live]).
			WithHint("bring the first back, or remove it with its own command; then run this again")
	case !e.in.Evacuate.AllowDead && e.found.Power == maas.On:
		return nil, api.Errorf(api.MachineUnreachable, "%s does not answer, although %s is powered on, so it cannot be drained", e.nodes[dead], e.Hostname).
			WithHint("bring it back; or pass --allow-dead (evacuate.allow_dead) to cut its power with whatever still runs on it")
	case !e.in.Evacuate.AllowDead:
		return nil, api.Errorf(api.MachineUnreachable, "%s does not answer, and there is no BMC to power it off with", e.nodes[dead]).
			WithHint("make sure that it is powered off, and pass --allow-dead (evacuate.allow_dead)")
	case e.found.Power == "":
		r.Warn("nothing confirms that %s is off; if it still runs, it may write to volumes that are given to other nodes", e.Hostname)
		return nil, nil
	}
	return []run.Step{{
		Name: "cut-power", Summary: "Power off " + e.Hostname + ", which does not answer, with whatever still runs on it", Irreversible: true,
		Guard: func(r *run.Run) error {
			now, err := e.search(r)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(now.nodes, func(n sighting) bool { return n.alive }); i >= 0 && !e.cutting {
				return api.Errorf(api.MachineNotDead, "%s answers again", now.nodes[i]).WithHint("start a new run, which drains it")
			}
			return nil
		},
		Do: func(r *run.Run) error {
			e.cutting = true
			return run.Call(maas.PowerOff, e.Row)(r)
		},
	}}, nil
}

func (e *evacuation) requireOff(r *run.Run) error {
	state, err := run.Do(r, maas.TestBMC, e.SystemID)
	if state == maas.On {
		return api.Errorf(api.MachineNotDead, "someone has powered %s on since the plan", e.Hostname).WithHint("start a new run once it is up")
	}
	return err
}

func (e *evacuation) planTalos(r *run.Run, n sighting) ([]run.Step, error) {
	if n.alive && e.found.Power == maas.Off {
		return nil, api.Errorf(api.IdentityMismatch, "%s answers, but the BMC that MAAS has for %s says that it is off", n, e.Hostname).
			WithHint("one of the two is another machine; check the power settings in MAAS")
	}
	in := &api.ScaleDownInput{Nodes: []string{n.Name}, ScaleDownOptions: e.in.Evacuate.ScaleDownOptions}
	// Only a node that fence has dealt with may be dead.
	in.AllowDead = !n.alive
	s := &scaleDown{in: in, out: &api.ClusterOutput{}, erasedLater: e.erases()}
	steps, err := s.Plan(r)
	if err != nil {
		return nil, err
	}
	wipes := slices.ContainsFunc(steps, func(s run.Step) bool { return s.Name == resetStep })
	if wipes && !n.alive {
		return nil, api.Errorf(api.MachineNotDead, "%s answered only at the second try", n).WithHint("run this again")
	}
	e.wipes, e.out.Clusters = e.wipes || wipes, append(e.out.Clusters, s.out)
	facts := api.NodeFacts{System: talos.System, Connection: n.in.connection, Name: n.Name}
	if n.entry.node != nil {
		facts.CSIPlugins = n.entry.node.CSIDrivers
	}
	e.facts = append(e.facts, facts)
	return steps, nil
}

func (e *evacuation) planNomad(r *run.Run, n sighting) ([]run.Step, error) {
	in := &api.DrainNodeInput{Node: n.host.ID, DrainOptions: e.in.Evacuate.DrainOptions}
	d := &nodeDrain{in: in, out: &api.DrainNodeOutput{}, node: nomad.NodeRef{ID: n.host.ID, Name: n.Name}}
	steps, err := d.Plan(r)
	if err != nil {
		return nil, err
	}
	e.out.Nomad = append(e.out.Nomad, d.out)
	e.facts = append(e.facts, api.NodeFacts{System: nomad.System, Connection: n.in.connection, Name: n.Name, ID: n.host.ID, CSIPlugins: d.plan.NodePlugins})
	e.stillOut = append(e.stillOut, func(r *run.Run) error { return d.requireDrained(r.On(n.in.connection)) })

	if n.alive && e.found.Power == maas.Off {
		// Nomad has yet to miss it. One that never does is another machine, and is left alone.
		steps = slices.Insert(steps, 0, d.awaitDown(run.Within(silenceLimit)))
	}
	if !n.alive || e.found.Power != "" || e.erases() {
		e.purges = append(e.purges, run.StepsOn(n.in.connection, []run.Step{d.awaitDown(), d.purge()})...)
	} else {
		r.Warn("%s is drained but not purged, since slipway cannot power it off; once it is off, run `slipway node drain %s --purge`", n, n.host.ID)
	}
	return steps, nil
}

// erases reports whether MAAS will erase the disks.
func (e *evacuation) erases() bool {
	return e.found.Release && (e.in.Erasure() != api.EraseNone || e.found.SiteErases)
}

// guard adds stillOut to the first of MAAS's steps. Once that has begun, the nodes are expected to vanish.
func (e *evacuation) guard(steps []run.Step) {
	i := slices.IndexFunc(steps, func(s run.Step) bool { return s.Do != nil })
	if i < 0 || len(e.stillOut) == 0 {
		return
	}
	do, begun := steps[i].Do, false
	for _, check := range e.stillOut {
		steps[i] = steps[i].After(func(r *run.Run) error {
			if begun {
				return nil
			}
			return check(r)
		})
	}
	steps[i].Do = func(r *run.Run) error {
		begun = true
		return do(r)
	}
}

func (e *evacuation) plugins() string {
	var all []string
	for _, node := range e.facts {
		all = append(all, node.CSIPlugins...)
	}
	return strings.Join(all, ", ")
}
