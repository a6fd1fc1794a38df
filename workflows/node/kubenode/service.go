package kubenode

import (
	"cmp"
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Service is a Node that comes back: all of node.Serviceable for a plain worker, and Kubernetes's half of it for a Talos node.
type Service struct {
	kube.Standing
	out *api.MaintainOutput
	// drained is nil unless the run evicts its pods.
	drained *Node
	// health is from before the drain, and bootBefore is the boot that it was read in.
	health     kube.Health
	bootBefore string
}

// Named finds a Node by its name or address.
func Named(r *run.Run, name string) (*Service, error) {
	found, err := run.Do(r, kube.Locate, kube.Locating{Name: name})
	return &Service{Standing: found}, err
}

// Lock names a Node.
func Lock(name string) run.Lock { return run.Lock{System: kube.System, Kind: "node", Name: name} }

// Locks is the Node's name.
func (s *Service) Locks(*run.Run) []run.Lock { return []run.Lock{Lock(s.Name)} }

// Facts are as the Node was last read.
func (s *Service) Facts() node.Facts {
	return node.Facts{
		System: api.Kubernetes, Node: s.Counted(), Marks: identity.Marks{Name: s.Name, UUID: s.SystemUUID, Addresses: s.Addresses},
		Installation: cmp.Or(s.MachineID, s.UID), Via: s.Via, OutBy: s.CordonedBy, Reopen: "kubectl uncordon " + s.Name, BootID: s.BootID, Talos: !s.Plain,
	}
}

// Look fails if the name has passed to another installation.
func (s *Service) Look(r *run.Run, out *api.MaintainOutput) error {
	now, err := run.Do(r, kube.Locate, kube.Locating{Name: s.Name, Via: s.Via})
	switch {
	case err != nil:
		return err
	case now.MachineID != s.MachineID:
		return api.Errorf(api.IdentityMismatch, "the Node %s now belongs to another machine", s.Name).WithHint("find out which, and start a new run")
	}
	s.Standing, s.out = now, out
	return nil
}

// PlanDrain is a drain that is asked for by itself, and so must leave the Node empty.
func (s *Service) PlanDrain(r *run.Run, in *api.DrainNodeInput, out *api.DrainNodeOutput) ([]run.Step, error) {
	*out = api.DrainNodeOutput{Name: s.Name}
	drained := func() { out.MakeEligible = "slipway node return " + s.Name }
	switch err := s.Look(r, nil); {
	case err != nil:
		return nil, err
	case in.Purge || in.Deadline != 0:
		return nil, api.Errorf(api.InvalidInput, "purge and deadline are for a Nomad client, and %s is a Kubernetes node", s.Name).
			WithHint("`timeout` bounds its drain; `slipway cluster scale-down` and `machine decommission --evacuate` remove it")
	case s.Cordoned && s.Empty:
		return nil, nil
	case !s.Ready && !s.Empty:
		return nil, api.Errorf(api.MachineUnreachable, "%s is not Ready, so no kubelet would stop its pods", s.Name).
			WithHint("bring it back, as with `slipway node maintain %s --reboot`; or remove it", s.Name)
	}
	n := New(s.Target, &out.Evicted)
	_, err := n.planAbsence(r, in.PodConsent)
	return run.AfterLast(slices.Concat(n.Cordon(), n.Drain()), drained), err
}

// TakeOut refuses a control plane whose etcd slipway cannot see.
func (s *Service) TakeOut(r *run.Run, in *api.MaintainInput) (node.Drain, error) {
	if s.Plain && s.ControlPlane {
		return node.Drain{}, api.Errorf(api.QuorumAtRisk, "%s is a control plane that does not run Talos, so slipway cannot tell whether etcd can spare it", s.Name).
			WithHint("use the tool that set it up, with `slipway node drain` and `slipway node return` around it")
	}
	if s.Plain && !in.Reboot {
		if _, err := run.Do(r, kube.CheckLease, s.Target); err != nil {
			return node.Drain{}, err
		}
	}
	result := &api.ClusterNode{Name: s.Name, ControlPlane: s.ControlPlane, State: api.ClusterNodeJoined}
	s.out.Clusters = []*api.ClusterOutput{{Nodes: []*api.ClusterNode{result}}}
	n := New(s.Target, &result.Evicted)
	if s.drained = nil; !s.Ready {
		r.Warn("%s is not Ready, so its pods are not evicted: no kubelet would stop them", s.Name)
		return node.Drain{Cordon: n.Cordon()}, nil
	}
	stores, err := n.planAbsence(r, in.PodConsent)
	s.drained = n
	return node.Drain{Cordon: n.Cordon(), Workloads: slices.Concat(n.AwaitStorage(stores, in.AllowDegradedStorage), n.Drain())}, err
}

// NoteHealth reads how the Node's workloads are doing.
func (s *Service) NoteHealth(r *run.Run) (err error) {
	s.bootBefore = s.BootID
	s.health, err = run.Do(r, kube.ReadHealth, s.Target)
	return err
}

// WhileOut has the step check that the Node is still cordoned, and evict any pod that has come since.
func (s *Service) WhileOut(step run.Step) []run.Step {
	step.Guard = run.InOrder(s.requireStillOut, step.Guard)
	step.Refresh = func(r *run.Run) error {
		if r.StepStarted() || s.drained == nil || s.Empty {
			return nil
		}
		return s.drained.EvictAll(r)
	}
	return []run.Step{step}
}

func (s *Service) requireStillOut(r *run.Run) error {
	boot := s.BootID
	if err := s.Look(r, s.out); err != nil {
		return err
	}
	if r.StepStarted() {
		s.BootID = boot // the one that the step is to end
	}
	switch {
	case !s.Cordoned:
		return api.Errorf(api.ChangedMeanwhile, "Node %s is no longer cordoned: someone has put it back in service", s.Name).WithHint("find out why, then run again")
	case s.Ready && s.drained == nil && !r.StepStarted():
		return api.Errorf(api.MachineNotDead, "%s is Ready again, and has not been drained", s.Name).WithHint("start a new run, which drains it")
	default:
		return nil
	}
}

// AwaitDown has nothing to wait for, since a Node has a boot ID.
func (s *Service) AwaitDown(*run.Run) error { return nil }

// AwaitBack goes by the boot ID after a reboot, and otherwise by the kubelet's lease.
func (s *Service) AwaitBack(r *run.Run, rebooted bool, limit time.Duration) error {
	if rebooted {
		return s.awaitBack(r, kube.Comeback{NotBoot: s.BootID}, limit)
	}
	return s.awaitBack(r, kube.Comeback{}, limit)
}

// AwaitBoot is AwaitBack for a machine that has given its boot ID itself.
func (s *Service) AwaitBoot(r *run.Run, boot string, limit time.Duration) error {
	return s.awaitBack(r, kube.Comeback{Boot: boot}, limit)
}

func (s *Service) awaitBack(r *run.Run, request kube.Comeback, limit time.Duration) error {
	request.Target, request.Before, request.BootBefore = s.Target, s.health, s.bootBefore
	boot, err := run.Wait(r, kube.AwaitBack, "Node "+s.Name+" to be Ready", request, run.Within(limit))
	s.out.BootID = cmp.Or(boot, s.out.BootID)
	return err
}

// Return lifts the cordon.
func (s *Service) Return(r *run.Run) error { return run.Call(kube.Return, s.Target)(r) }

// AwaitRecovery waits for the pods' controllers, their disruption budgets, and Longhorn and Rook.
func (s *Service) AwaitRecovery(r *run.Run, successor *api.JoinedNode, limit time.Duration) error {
	request := kube.Recovery{Locating: kube.Locating{Name: s.Name, Via: s.Via}, Before: s.health}
	if successor != nil {
		request.Name = successor.Name
	}
	return run.Await(kube.AwaitRecovered, "the workloads of "+s.Name+" to recover", request, run.Within(limit))(r)
}
