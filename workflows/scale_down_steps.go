package workflows

import (
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

const (
	// evictionRounds is twice the pods that a node runs by default, each of which a budget may let go alone.
	evictionRounds = 220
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
}

func (l *leaver) alive() bool { return l.target.State == talos.Configured }

// steps is the safe order. What a dead or half removed node lacks is left out.
func (l *leaver) steps() []run.Step {
	var steps []run.Step
	if l.alive() && l.node.UID != "" {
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

func (l *leaver) drain() run.Step {
	return run.Step{
		Name: "drain", Summary: "Evict the pods on " + l.node.Name + ", and wait for their volumes to detach",
		// Two runs can each plan to leave a volume to the other's node. Each cordons before it looks again, so one sees the other.
		Guard: func(r *run.Run) error {
			self := []string{l.node.Name}
			_, err := run.Do(r, kube.CheckRemoval, kube.RemovalRequest{Nodes: self, Leaving: self, Consent: l.consent(), Via: l.target.Via})
			return err
		},
		Do: l.evictAll,
		Undo: func(r *run.Run) error {
			if len(l.result.Evicted) > 0 {
				r.Warn("pods that were evicted from %s do not move back: %s", l.node.Name, text.Few(l.result.Evicted, 10))
			}
			return nil
		},
	}
}

// evictAll returns once the node is empty. It is also the guard of what follows the drain, since pods can still arrive.
func (l *leaver) evictAll(r *run.Run) error {
	request := kube.DrainRequest{Target: l.node, Consent: l.consent()}
	for range evictionRounds {
		request.Pods = nil
		pods, err := run.Wait(r, kube.AwaitEvictable, l.node.Name+" to drain", request)
		if err != nil || len(pods) == 0 {
			return err
		}
		request.Pods = pods
		refused, err := run.Do(r, kube.Evict, request)
		if err != nil {
			r.Warn("pods that may or may not have been evicted from %s: %s", l.node.Name, text.Few(podNames(pods), 10))
			return err
		}
		for _, pod := range pods {
			if !slices.Contains(refused, pod) && !slices.Contains(l.result.Evicted, pod.String()) {
				l.result.Evicted = append(l.result.Evicted, pod.String())
			}
		}
	}
	return api.Errorf(api.ChangedMeanwhile, "pods keep arriving on %s although it is cordoned, such as %s", l.node.Name, request.Pods[0]).
		WithHint("their controller sets nodeName or tolerates the cordon; change or stop it")
}

func podNames(pods []kube.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, pod.String())
	}
	return names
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
	if err == nil && rest.Fragility() != "" && !l.warned {
		// The plan did not foresee it, as another run has removed a member or one has failed since.
		r.Warn("%s", rest.Fragility())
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
	var details lines
	details.add("UID", l.node.UID)
	details.add("machine ID", l.node.MachineID)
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
