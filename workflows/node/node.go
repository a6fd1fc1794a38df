// Package node is what workflows can do with a node, whichever scheduler it belongs to. The packages below it have the steps.
package node

import (
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Node is a node of any scheduler, on its way out for good. Package find gives the Node of a machine.
type Node interface {
	// Locks are those that a run needs before it changes the node.
	Locks() []run.Lock
	// Remove plans to take the node out for good.
	Remove(r *run.Run, request Request) (Removal, error)
}

// Request is what the operator allows, and what the run knows of the machine beneath the node.
type Request struct {
	Options api.Evacuation
	// Hostname is the machine's.
	Hostname string
	// Off is true if its BMC says that it is off.
	Off bool
	// WillStop is true if the run goes on to switch it off or erase it, and WillErase if to erase it.
	WillStop, WillErase bool
	// Report is where the node adds what became of it.
	Report *api.Evacuated
}

// Drain is the steps that empty a node, in phases between which a workflow may put its own. All can be undone.
type Drain struct {
	// Cordon keeps new work off the node, where that is a step of its own.
	Cordon []run.Step
	// Workloads moves the work away, and waits for its volumes to detach.
	Workloads []run.Step
	// SystemJobs stops what runs on every node, such as a storage plugin.
	SystemJobs []run.Step
}

// Removal is a drain, and the phases that follow it for a node that does not come back.
type Removal struct {
	Drain
	// Prepare comes before SystemJobs. It makes leaving safe, as by saving a snapshot of etcd.
	Prepare []run.Step
	// Leave cannot be undone.
	Leave []run.Step
	// Purge needs the machine to be off.
	Purge []run.Step

	// RequireStillOut, if not nil, fails once someone has put the node back in service.
	RequireStillOut run.Work
	// Wipes is true if Leave wipes a disk.
	Wipes bool
	// CSIPlugins are the CSI node plugins that the node hosts.
	CSIPlugins []string
}
