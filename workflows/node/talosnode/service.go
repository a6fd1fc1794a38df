package talosnode

import (
	"cmp"
	"time"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/node/kubenode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Service is a Talos node that comes back. It implements node.Serviceable.
type Service struct {
	*kubenode.Service
	out    *api.MaintainOutput
	target talos.Target
	// voter is nil for a worker.
	voter       *talos.Voter
	allowOutage bool
	// sent is true once the target's boot has been told to end.
	sent bool
}

// Serve adds Talos's half to a Node that runs it.
func Serve(found *kubenode.Service) *Service { return &Service{Service: found} }

// Locks are Kubernetes's, and those that a scale-down takes if the connection has Talos.
func (s *Service) Locks(r *run.Run) []run.Lock {
	if r.Pin(talos.System) == "" {
		return s.Service.Locks(r)
	}
	return append(s.Service.Locks(r), nodeLocks(s.Name, (&entry{addresses: s.Addresses}).address())...)
}

// Facts take the boot ID from Talos, if it answers.
func (s *Service) Facts() node.Facts {
	facts := s.Service.Facts()
	facts.BootID, facts.Leader = cmp.Or(s.target.BootID, facts.BootID), s.voter != nil && s.voter.Leader
	return facts
}

// Answers reports whether its Talos API does.
func (s *Service) Answers() bool { return s.target.State == talos.Configured }

// Look proves that the machine at the Node's address is that Node.
func (s *Service) Look(r *run.Run, out *api.MaintainOutput) error {
	if r.Pin(talos.System) == "" {
		return api.Errorf(api.InvalidSettings, "%s runs Talos, and connection %q has no talosconfig", s.Name, r.Connection()).
			WithHint("set TALOSCONFIG, or the connection's talos settings")
	}
	if err := s.Service.Look(r, out); err != nil {
		return err
	}
	e := &entry{name: s.Name, addresses: s.Addresses, node: &s.Node}
	answers, err := inspect(r, []*entry{e}, talos.InspectRequest{Via: s.Via})
	if err != nil {
		return err
	}
	m := answers[0]
	switch err := e.identify(m); {
	case err != nil:
		return err
	case m.State == talos.Maintenance:
		return api.Errorf(api.MachineUnreachable, "%s is in maintenance mode, without its config", s.Name).
			WithHint("remove the node with `slipway cluster scale-down %s`, and add it again", s.Name)
	case m.Forwarded || m.State == talos.Silent && s.Ready:
		return api.Errorf(api.MachineUnreachable, "Kubernetes has %s as Ready, but its Talos API at %s does not answer (%s)", s.Name, m.Address, m.Why).
			WithHint("make sure that slipway reaches its port 50000; if it has only just died, try again in a minute")
	case m.State == talos.Silent:
		m.Nodename, m.Addresses, m.MachineID = s.Name, s.Addresses, s.MachineID
	}
	s.out, s.target, s.voter = out, talos.Target{Machine: m, Via: s.Via}, nil
	if s.ControlPlane || m.ControlPlane {
		voter, err := run.Do(r, talos.JudgeAbsence, talos.Absence{Target: s.target, OnlyFind: true})
		s.voter = &voter
		return err
	}
	return nil
}

// TakeOut also asks whether etcd can spare a control plane.
func (s *Service) TakeOut(r *run.Run, in *api.MaintainInput) (node.Drain, error) {
	s.allowOutage = in.AllowEtcdOutage
	// In a roll that was asked at its start. Another run may have a voter down now, and this one is about to wait for it.
	if _, inRoll := r.ApprovedTarget(); !inRoll {
		if err := s.requireQuorum(r); err != nil {
			return node.Drain{}, err
		}
	}
	if s.voter != nil && s.voter.Voters < 3 {
		r.Warn("etcd and Kubernetes's API stop while %s is down", s.Name)
	}
	return s.Service.TakeOut(r, in)
}

// requireQuorum has nothing to ask of a voter that is down already, which is how one gets repaired.
func (s *Service) requireQuorum(r *run.Run) error {
	if s.voter == nil || !s.Answers() {
		return nil
	}
	return run.Call(talos.JudgeAbsence, talos.Absence{Target: s.target, AllowOutage: s.allowOutage})(r)
}

// WhileOut keeps etcd's membership as it is until a control plane is back, and probes the other voters at the last moment.
func (s *Service) WhileOut(step run.Step) (steps []run.Step) {
	step.Resolve = run.InOrder(s.verify, step.Resolve, s.requireQuorum)
	if s.voter != nil {
		step.Lock = EtcdLock
	}
	if s.voter != nil && s.voter.Voters >= 3 && s.Answers() {
		steps = moveLeadership(s.Name, s.target)
	}
	return append(steps, s.Service.WhileOut(step)...)
}

// verify checks the machine's identity, and notes the boot that is to end.
func (s *Service) verify(r *run.Run) error {
	if r.StepStarted() {
		return nil
	}
	now, err := run.Do(r, talos.Verify, s.target)
	if s.Answers() && err == nil {
		s.target.BootID = now.BootID
	}
	return err
}

// AwaitBack waits for Talos, etcd and the Node, in that order.
func (s *Service) AwaitBack(r *run.Run, rebooted bool, limit time.Duration) error {
	request := talos.Booting{Target: s.target}
	if rebooted {
		request.NotBoot = s.Facts().BootID
	}
	booted, err := s.awaitBoot(r, request, limit)
	if err != nil {
		return err
	}
	return s.awaitCluster(r, booted, limit)
}

func (s *Service) awaitBoot(r *run.Run, request talos.Booting, limit time.Duration) (talos.Booted, error) {
	booted, err := run.Wait(r, talos.AwaitBoot, s.Name+" to be up", request, run.Within(limit))
	if err == nil {
		s.out.BootID, s.out.Version = booted.BootID, booted.Running.Version
	}
	return booted, err
}

func (s *Service) awaitCluster(r *run.Run, booted talos.Booted, limit time.Duration) error {
	if s.voter != nil {
		request := talos.CatchingUp{Target: s.target, Member: s.voter.ID}
		if _, err := run.Wait(r, talos.AwaitCaughtUp, "the etcd of "+s.Name+" to catch up", request, run.Within(limit)); err != nil {
			return err
		}
	}
	return s.AwaitBoot(r, booted.BootID, limit)
}
