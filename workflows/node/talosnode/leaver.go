package talosnode

import (
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/node/kubenode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// agreementLimit bounds the wait for etcd to agree on a removal.
const agreementLimit = 10 * time.Minute

// Leaver is one node on its way out, with its identities as the plan found them.
type Leaver struct {
	Result  *api.ClusterNode
	options api.ScaleDownOptions
	out     *api.ClusterOutput

	target talos.Target
	kube   *kubenode.Node
	// member is nil if etcd has none for it.
	member *talos.Member
	// stores are those of Longhorn and Rook that the cluster uses.
	stores []string
	// warned is true when the plan has said that etcd will tolerate no failure.
	warned bool
}

func (l *Leaver) alive() bool { return l.target.State == talos.Configured }

// UnhealthyMember is true for a control plane that costs etcd a vote until it has left.
func (l *Leaver) UnhealthyMember() bool { return l.member != nil && !l.member.Healthy }

// Removal is the safe order. What a dead or half removed node lacks is left out.
func (l *Leaver) Removal() node.Removal {
	removal := node.Removal{Wipes: l.alive()}
	if l.alive() && l.kube.Exists() {
		removal.Cordon = l.kube.Cordon()
		removal.Workloads = slices.Concat(l.kube.AwaitStorage(l.stores, l.options.AllowDegradedStorage), l.kube.Drain())
	}
	if l.member != nil {
		removal.Prepare = slices.Concat(l.snapshot(), l.moveLeadership())
	}
	// The Node goes last, because a kubelet that restarts registers it again.
	removal.Leave = markRemoved(l.Result, slices.Concat(l.leaveEtcd(), l.wipe(), l.deleteNode()))
	if len(removal.Leave) > 0 {
		l.kube.ShowLosses(&removal.Leave[0])
	}
	return removal
}

// stillDead is the guard that holds allow_dead to its word: neither Talos nor Kubernetes may hear from the machine.
// It is nil for a node that is alive.
func (l *Leaver) stillDead() run.Work {
	if l.alive() {
		return nil
	}
	return func(r *run.Run) error {
		if l.kube.Exists() && l.Result.Wipe != api.WipeConfirmed {
			if err := l.kube.RequireSilent(r); err != nil {
				return err
			}
		}
		return run.Call(talos.Verify, l.target)(r)
	}
}

func (l *Leaver) snapshot() []run.Step {
	request := talos.SnapshotRequest{Label: l.out.Cluster + "-before-" + l.Result.Name, Via: l.target.Via}
	return []run.Step{{
		Name: "snapshot", Summary: "Save an etcd snapshot before " + l.Result.Name + " leaves",
		Guard: l.stillDead(),
		Do:    func(r *run.Run) error { return saveSnapshot(r, l.out, request) },
	}}
}

func saveSnapshot(r *run.Run, out *api.ClusterOutput, request talos.SnapshotRequest) error {
	saved, err := run.Do(r, talos.Snapshot, request)
	if err == nil {
		out.Snapshots = append(out.Snapshots, saved)
	}
	return err
}

func (l *Leaver) moveLeadership() []run.Step {
	if !l.alive() {
		return nil
	}
	return moveLeadership(l.Result.Name, l.target)
}

func moveLeadership(name string, target talos.Target) []run.Step {
	return []run.Step{{
		Name: "move-leadership", Summary: "Make sure that " + name + " is not etcd's leader", Lock: EtcdLock,
		Do: run.Call(talos.MoveLeadership, target),
	}}
}

func (l *Leaver) leaveEtcd() []run.Step {
	if l.member == nil {
		return nil
	}
	var member *talos.Member
	step := run.Step{
		Name: "leave-etcd", Summary: "Remove " + l.Result.Name + " from etcd", Details: []string{"member: " + l.member.ID},
		Irreversible: true, Lock: EtcdLock,
		Guard: l.stillDead(),
		Resolve: func(r *run.Run) (err error) {
			if l.alive() {
				_, err = run.Do(r, talos.Verify, l.target)
			}
			if err == nil {
				member, err = run.Do(r, talos.JudgeLeave, l.target)
			}
			return err
		},
		Do: func(r *run.Run) error { return l.leave(r, l.target, member) },
	}
	if l.alive() {
		step.Refresh = l.kube.EvictAll
	}
	return []run.Step{step}
}

// leave removes a member, if there is one, and has the members that stay confirm it.
func (l *Leaver) leave(r *run.Run, target talos.Target, member *talos.Member) error {
	if member == nil {
		return nil
	}
	if _, err := run.Do(r, talos.Leave, target); err != nil {
		return node.UntouchedIfRefused(err)
	}
	request := talos.LeftRequest{Via: target.Via, Member: member.ID}
	rest, err := run.Wait(r, talos.AwaitLeft, "etcd to go on without "+l.Result.Name, request, run.Within(agreementLimit))
	if err == nil && rest.NoToleranceWarning() != "" && !l.warned {
		// The plan did not foresee it, as another run has removed a member or one has failed since.
		r.Warn("%s", rest.NoToleranceWarning())
	}
	return err
}

// leaveAgain removes a member that the machine gained by rebooting after it had left.
func (l *Leaver) leaveAgain(target talos.Target) run.Work {
	return func(r *run.Run) error {
		member, err := run.Do(r, talos.JudgeLeave, target)
		if err != nil || member == nil {
			return err
		}
		if err := r.Lock(EtcdLock); err != nil {
			return err
		}
		return l.leave(r, target, member)
	}
}

func (l *Leaver) wipe() []run.Step {
	if !l.alive() {
		return nil
	}
	w := &wipe{target: l.target, result: l.Result, limit: l.options.WipeTimeout, leaveAgain: l.leaveAgain(l.target)}
	steps := w.steps(l.kube.EvictAll)
	if !l.target.ControlPlane {
		return steps
	}
	wiped := l.target
	wiped.State = talos.Maintenance
	return append(steps, run.Step{Name: "recheck-etcd", Summary: "Check that etcd has no member for " + l.Result.Name, Do: l.leaveAgain(wiped)})
}

func (l *Leaver) deleteNode() []run.Step {
	mayRegister := l.alive() && !l.target.Unregistered
	if !l.kube.Exists() && !mayRegister {
		return nil
	}
	return l.kube.Delete(l.stillDead())
}

// markRemoved has the last step record that the node is out.
func markRemoved(result *api.ClusterNode, steps []run.Step) []run.Step {
	return run.AfterLast(steps, func() { result.State = api.ClusterNodeRemoved })
}
