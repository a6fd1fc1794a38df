package nomadnode

import (
	"time"

	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Service is a client that comes back. It implements node.Serviceable.
type Service struct {
	client *Node
	found  nomad.Standing
	out    *api.MaintainOutput
	health nomad.Health
}

// Locate finds a client by its name or ID.
func Locate(r *run.Run, name string) (*Service, error) {
	found, err := run.Do(r, nomad.Locate, name)
	return &Service{client: &Node{ref: nomad.NodeRef{ID: found.ID, Name: found.Name}}, found: found}, err
}

// Locks is the client's ID.
func (s *Service) Locks(*run.Run) []run.Lock { return s.client.Locks() }

// Facts are as the client was last read.
func (s *Service) Facts() node.Facts {
	return node.Facts{
		System: api.Nomad, Node: s.found.Counted, Marks: s.found.Marks, Installation: s.found.ID,
		OutBy: s.found.DrainedBy, Reopen: nomad.MakeEligible(s.found.ID, s.found.Draining),
	}
}

// Look reads the client by its ID.
func (s *Service) Look(r *run.Run, out *api.MaintainOutput) error {
	now, err := run.Do(r, nomad.Locate, s.found.ID)
	if err == nil {
		s.found, s.out = now, out
	}
	return err
}

// TakeOut is the same drain as for a removal, since Nomad's gives up no volume.
func (s *Service) TakeOut(r *run.Run, in *api.MaintainInput) (node.Drain, error) {
	return s.client.drainInto(r, in.DrainOptions, &s.out.Evacuated)
}

// NoteHealth reads which jobs and plugins the client has.
func (s *Service) NoteHealth(r *run.Run) (err error) {
	s.health, err = run.Do(r, nomad.ReadHealth, s.client.ref)
	return err
}

// WhileOut has the step check that the client is still drained.
func (s *Service) WhileOut(step run.Step) []run.Step {
	step.Guard = run.InOrder(s.client.requireDrained, step.Guard)
	return []run.Step{step}
}

// AwaitDown is the only proof of a reboot that Nomad has.
func (s *Service) AwaitDown(r *run.Run) error {
	return s.client.awaitDown(run.Within(silenceLimit))[0].Guard(r)
}

// AwaitBack waits for the client itself to answer.
func (s *Service) AwaitBack(r *run.Run, _ bool, limit time.Duration) error {
	return run.Await(nomad.AwaitBack, "Nomad to hear from "+s.found.Name, s.client.ref, run.Within(limit))(r)
}

// Return makes the client eligible.
func (s *Service) Return(r *run.Run) error {
	_, err := run.Do(r, nomad.Return, nomad.Recovery{Node: s.client.ref, Before: s.health})
	if err == nil && s.client.out != nil {
		s.client.out.MakeEligible = ""
	}
	return err
}

// AwaitRecovery waits for its system jobs and CSI plugins, which start only on an eligible client, and for the services that it had.
func (s *Service) AwaitRecovery(r *run.Run, successor *api.JoinedNode, limit time.Duration) error {
	request := nomad.Recovery{Node: s.client.ref, Before: s.health}
	if successor != nil {
		request.Node = nomad.NodeRef{ID: successor.ID, Name: successor.Name}
	}
	return run.Await(nomad.AwaitRecovered, "the workloads of "+s.found.Name+" to recover", request, run.Within(limit))(r)
}
