package node

import "github.com/slipway-dev/slipway/workflows/run"

// OnConnection returns the node with all its locks, reads and steps on a connection, which need not be the input's.
func OnConnection(connection string, n Node) Node { return connected{n, connection} }

type connected struct {
	node       Node
	connection string
}

func (c connected) Locks() []run.Lock { return run.LocksOn(c.connection, c.node.Locks()) }

func (c connected) Remove(r *run.Run, request Request) (Removal, error) {
	removal, err := c.node.Remove(r.On(c.connection), request)
	c.move(removal.Cordon, removal.Workloads, removal.Prepare, removal.SystemJobs, removal.Leave, removal.Purge)
	if check := removal.RequireStillOut; check != nil {
		removal.RequireStillOut = func(r *run.Run) error { return check(r.On(c.connection)) }
	}
	return removal, err
}

func (c connected) move(phases ...[]run.Step) {
	for _, phase := range phases {
		run.StepsOn(c.connection, phase)
	}
}
