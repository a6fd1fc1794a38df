package node

import (
	"time"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/budget"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Serviceable is a node of any scheduler that is taken out of service, and comes back. Package find gives one by its name.
type Serviceable interface {
	// Locks are those that a run needs before it changes the node.
	Locks(r *run.Run) []run.Lock
	// Facts are as the node was last seen.
	Facts() Facts
	// Look reads the node afresh, and has the steps report in out. Each plan starts with it.
	Look(r *run.Run, out *api.MaintainOutput) error
	// TakeOut plans to empty the node. It keeps its volumes.
	TakeOut(r *run.Run, in *api.MaintainInput) (Drain, error)
	// NoteHealth reads, before the drain, what AwaitBack and AwaitRecovery compare with.
	NoteHealth(r *run.Run) error
	// WhileOut gives a step that may take the node down the guards and the lock that it needs.
	WhileOut(step run.Step) []run.Step
	// AwaitDown returns once the scheduler cannot take the node's old state for a new one, after its power was cut.
	AwaitDown(r *run.Run) error
	// AwaitBack waits until the node works, by evidence that is not stale.
	AwaitBack(r *run.Run, rebooted bool, limit time.Duration) error
	// Return ends the cordon or the drain.
	Return(r *run.Run) error
	// AwaitRecovery waits until what ran on the node is as healthy as it was. successor, if not nil, has taken its place.
	AwaitRecovery(r *run.Run, successor *api.JoinedNode, limit time.Duration) error
}

// Facts are what is known of a Serviceable.
type Facts struct {
	System api.Scheduler
	budget.Node
	// Marks are those of its machine, and Installation is the ID that changes with a reinstall.
	Marks        identity.Marks
	Installation string
	// Via lists the control planes of a Kubernetes cluster.
	Via []string
	// OutBy is zero unless it is a run that has closed the node.
	OutBy task.Owner
	// Reopen is the command that lifts anyone's cordon or drain.
	Reopen string
	// BootID is empty for a Nomad client.
	BootID string
	// Talos is true if it runs that, and Leader if it leads etcd.
	Talos, Leader bool
}
