package workflows

import (
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

const (
	// silenceLimit outlasts the 50 s after which Kubernetes gives a kubelet up.
	silenceLimit = 2 * time.Minute
	// settleLimit bounds the wait for etcd to agree on a removal, and for a Node's finalizers.
	settleLimit = 10 * time.Minute
)

// leaver is one node on its way out, with its identities as the plan found them.
type leaver struct {
	*scaleDown
	target talos.Target
	node   kube.Target
	// member is nil if etcd has none for it.
	member *talos.Member
	result *api.ClusterNode

	// consent covers the volumes that the plan names, which lost describes.
	consent kube.Consent
	lost    run.Details
	// evicting are the pods of a drain that is under way, and controllers those of all pods that it has taken up.
	evicting    []kube.Pod
	controllers []string
}

func (l *leaver) alive() bool { return l.target.State == talos.Configured }

// steps is the safe order. What a dead or half removed node lacks is left out.
func (l *leaver) steps() []run.Step {
	var steps []run.Step
	if l.alive() && l.node.UID != "" {
		if len(l.stores) > 0 {
			steps = append(steps, l.awaitStorage())
		}
		steps = append(steps, l.drain())
	}
	if l.member != nil {
		steps = append(steps, l.snapshot())
		if l.alive() {
			steps = append(steps, l.moveLeadership())
		}
		steps = append(steps, l.leaveEtcd())
	}
	if l.alive() {
		wipe := &talosWipe{target: l.target, result: l.result, limit: l.in.WipeTimeout, leaveAgain: l.leaveAgain(l.target)}
		steps = append(steps, wipe.steps(l.evictAll)...)
		if l.target.ControlPlane {
			steps = append(steps, l.recheckEtcd())
		}
	}
	// Last, because a kubelet that restarts registers its Node again.
	if l.node.UID != "" || l.alive() && !l.target.Unregistered {
		steps = append(steps, l.deleteNode())
	}
	if i := slices.IndexFunc(steps, func(s run.Step) bool { return s.Irreversible }); i >= 0 {
		steps[i].Details, steps[i].Unbound = append(steps[i].Details, l.lost...), l.lost
		if l.consent.Volumes != nil {
			steps[i].Losses = l.consent.Volumes.Names
		}
	}
	return run.InUnit(l.result.Name, markRemoved(l.result, steps))
}

func (l *leaver) cordon() []run.Step {
	if !l.alive() || l.node.UID == "" {
		return nil
	}
	return []run.Step{{
		Name: "cordon", Summary: "Cordon " + l.node.Name, Unit: l.result.Name,
		Leftover: "Node " + l.node.Name + " may be cordoned; `kubectl uncordon " + l.node.Name + "` lifts that",
		Do:       run.Call(kube.Cordon, l.node),
		Undo:     run.Call(kube.Uncordon, l.node),
	}}
}

// requireGone holds allow_dead to its word: neither Talos nor Kubernetes may hear from the machine.
func (l *leaver) requireGone(r *run.Run) error {
	if l.node.UID != "" && l.result.Wipe != api.WipeConfirmed {
		_, err := run.Wait(r, kube.AwaitSilent, "Kubernetes to give "+l.node.Name+" up", l.node, run.Within(silenceLimit))
		if api.IsType(err, api.TimedOut) {
			return api.Errorf(api.MachineNotDead, "%s is not dead: its kubelet still reports to Kubernetes", l.node.Name).
				WithHint("power it off, or mend the way to its Talos API")
		} else if err != nil {
			return err
		}
	}
	return run.Call(talos.Verify, l.target)(r)
}

func (l *leaver) snapshot() run.Step {
	step := run.Step{
		Name: "snapshot", Summary: "Save an etcd snapshot before " + l.result.Name + " leaves",
		Do: func(r *run.Run) error {
			return saveSnapshot(r, l.out, talos.SnapshotRequest{Label: l.out.Cluster + "-before-" + l.result.Name, Via: l.target.Via})
		},
	}
	if !l.alive() {
		step.Guard = l.requireGone
	}
	return step
}

func (l *leaver) moveLeadership() run.Step {
	return run.Step{
		Name: "move-leadership", Summary: "Make sure that " + l.result.Name + " is not etcd's leader", Lock: etcdLock,
		Do: run.Call(talos.MoveLeadership, l.target),
	}
}

func (l *leaver) leaveEtcd() run.Step {
	var member *talos.Member
	return run.Step{
		Name: "leave-etcd", Summary: "Remove " + l.result.Name + " from etcd", Details: []string{"member: " + l.member.ID},
		Irreversible: true, Lock: etcdLock,
		Guard: func(r *run.Run) (err error) {
			if !l.alive() {
				err = l.requireGone(r)
			} else if err = l.evictAll(r); err == nil {
				err = run.Call(talos.Verify, l.target)(r)
			}
			if err == nil {
				member, err = run.Do(r, talos.JudgeLeave, l.target)
			}
			return err
		},
		Do: func(r *run.Run) error { return l.leave(r, l.target, member) },
	}
}

// leave removes a member, if there is one, and has the members that stay confirm it.
func (l *leaver) leave(r *run.Run, target talos.Target, member *talos.Member) error {
	if member == nil {
		return nil
	}
	if _, err := run.Do(r, talos.Leave, target); err != nil {
		return untouchedIfRefused(err)
	}
	request := talos.LeftRequest{Via: target.Via, Member: member.ID}
	rest, err := run.Wait(r, talos.AwaitLeft, "etcd to go on without "+l.result.Name, request, run.Within(settleLimit))
	if err == nil && rest.NoToleranceWarning() != "" && !l.warned {
		// The plan did not foresee it, as another run has removed a member or one has failed since.
		r.Warn("%s", rest.NoToleranceWarning())
	}
	return err
}

// leaveAgain removes a member that the machine gained by rebooting after it had left.
func (l *leaver) leaveAgain(target talos.Target) func(*run.Run) error {
	return func(r *run.Run) error {
		member, err := run.Do(r, talos.JudgeLeave, target)
		if err != nil || member == nil {
			return err
		}
		if err := r.Lock(etcdLock); err != nil {
			return err
		}
		return l.leave(r, target, member)
	}
}

func (l *leaver) recheckEtcd() run.Step {
	wiped := l.target
	wiped.State = talos.Maintenance
	return run.Step{Name: "recheck-etcd", Summary: "Check that etcd has no member for " + l.result.Name, Do: l.leaveAgain(wiped)}
}

func (l *leaver) deleteNode() run.Step {
	var details run.Details
	details.Add("UID", l.node.UID)
	details.Add("machine ID", l.node.MachineID)
	step := run.Step{
		Name: "delete-node", Summary: "Delete Node " + l.node.Name + " from Kubernetes", Details: details, Irreversible: true,
		Do: func(r *run.Run) error {
			gone, err := run.Do(r, kube.DeleteNode, l.node)
			if err != nil || gone {
				return untouchedIfRefused(err)
			}
			_, err = run.Wait(r, kube.AwaitDeleted, "Node "+l.node.Name+" to go", l.node, run.Within(settleLimit))
			return err
		},
	}
	if !l.alive() {
		step.Guard = l.requireGone
	}
	return step
}
