package evacuation

import (
	"slices"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Evacuation is the part of a decommission that lies outside MAAS, in phases. None of its steps
// has a Unit, so once any system is past its point of no return, all of them go forward.
type Evacuation struct {
	// Drain can be undone, and leaves the storage plugins running.
	Drain []run.Step
	// BeforeEraseChecks come while a storage plugin can still move its replicas, and before anything is past undoing.
	BeforeEraseChecks []run.Step
	// LeaveClusters is the rest of what the machine must be on for.
	LeaveClusters []run.Step
	// Purge needs the machine off.
	Purge []run.Step

	stillOut []run.Work
}

// PlanEvacuation checks every cluster's guards. erases is true if the run goes on to destroy what is on the machine's disks.
func (n Nodes) PlanEvacuation(r *run.Run, found maas.RetirementPlan, erases bool, out *api.Evacuated) (e Evacuation, err error) {
	power := found.Power
	if e.Drain, e.LeaveClusters, err = n.fence(r, power); err != nil {
		return e, err
	}
	erase := erasure{nodes: n, found: found, out: out}
	wipes := erases
	for _, f := range n.found {
		removal, err := find.Open(f.Node).Remove(r, node.Request{
			Options: *n.in.Evacuate, Hostname: n.machine.Hostname, Report: out,
			Off: power == maas.Off, WillStop: power != "" || erases, WillErase: erases,
		})
		if err != nil {
			return e, err
		}
		e.add(removal, n.describe(f))
		wipes = wipes || removal.Wipes
		erase.facts = append(erase.facts, api.NodeFacts{
			System: f.Cluster.System, Connection: f.Cluster.Connection, Name: f.Node.Name, ID: f.Node.ID, CSIPlugins: removal.CSIPlugins,
		})
	}
	if wipes {
		e.BeforeEraseChecks, err = erase.planChecks(r)
	}
	return e, err
}

// add puts a node's steps after those of the nodes before it. The first of them shows the proof.
func (e *Evacuation) add(removal node.Removal, proof string) {
	early := slices.Concat(removal.Cordon, removal.Workloads, removal.Prepare)
	steps := slices.Concat(early, removal.SystemJobs, removal.Leave)
	if len(steps) > 0 {
		steps[0].Details = append(steps[0].Details, proof)
	}
	if len(e.LeaveClusters) == 0 {
		e.Drain, steps = append(e.Drain, steps[:len(early)]...), steps[len(early):]
	}
	e.LeaveClusters = append(e.LeaveClusters, steps...)
	e.Purge = append(e.Purge, removal.Purge...)
	if removal.RequireStillOut != nil {
		e.stillOut = append(e.stillOut, removal.RequireStillOut)
	}
}

// RequireStillOut fails if someone has put one of the nodes back in service.
func (e Evacuation) RequireStillOut(r *run.Run) error {
	for _, check := range slices.Backward(e.stillOut) {
		if err := check(r); err != nil {
			return err
		}
	}
	return nil
}
