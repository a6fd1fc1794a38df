// Package kubenode builds the steps for a Kubernetes Node, whatever system it runs on.
package kubenode

import (
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/budget"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/node/turn"
	"github.com/slipway-dev/slipway/workflows/run"
)

const (
	// silenceLimit outlasts the 50 s after which Kubernetes gives a kubelet up.
	silenceLimit = 2 * time.Minute
	// finalizerLimit bounds the wait for a deleted Node's finalizers.
	finalizerLimit = 10 * time.Minute
)

// Node is a Kubernetes Node, as the plan found it.
type Node struct {
	target kube.Target
	// evicted is where the report lists the pods that were evicted.
	evicted *[]string

	// consent is what the drain may give up, and lost describes the volumes among that.
	consent kube.Consent
	lost    run.Details
	// stays is true for a node that comes back after its drain.
	stays bool
	// drained is true once the node has been empty, so that a later drain only looks for pods that came since.
	drained bool
	// evicting are the pods of a drain that is under way, and controllers those of all pods that it has taken up.
	evicting    []kube.Pod
	controllers []string
}

// New returns a Node whose drain lists the pods that it evicts in evicted.
func New(target kube.Target, evicted *[]string) *Node { return &Node{target: target, evicted: evicted} }

// Exists is false if Kubernetes had no Node of that name when the plan was made.
func (n *Node) Exists() bool { return n.target.UID != "" }

// Cordon keeps new pods off the Node.
func (n *Node) Cordon() []run.Step {
	name := n.target.Name
	return []run.Step{{
		Name: "cordon", Summary: "Cordon " + name,
		Leftover: "Node " + name + " may be cordoned; `kubectl uncordon " + name + "` lifts that",
		Admit:    turn.Take(turn.Request{System: api.Kubernetes, Via: n.target.Via, Claim: budget.Claim{Node: budget.Node{ID: name, Name: name}}}),
		Do:       run.Call(kube.Cordon, n.target),
		Undo:     run.Call(kube.Uncordon, n.target),
	}}
}

// RequireCordoned fails if someone has put the Node back in service, or it has got something to lose that the plan did not show.
func (n *Node) RequireCordoned(r *run.Run) error {
	now, err := run.Do(r, kube.Survey, n.target.Via)
	switch {
	case err != nil:
		return err
	case now.Trouble != nil:
		return now.Trouble
	case slices.ContainsFunc(now.Nodes, func(other kube.Node) bool { return other.Name == n.target.Name && !other.Cordoned }):
		return api.Errorf(api.ChangedMeanwhile, "Node %s is no longer cordoned: someone has put it back in service", n.target.Name).
			WithHint("find out why, then run again")
	default:
		return run.Call(kube.CheckRemoval, n.alone())(r)
	}
}

// AwaitReady waits until the installation has a Node that is Ready.
func (n *Node) AwaitReady(r *run.Run, limit ...run.Limit) error {
	return run.Await(kube.AwaitReady, "Node "+n.target.Name+" to be Ready", n.target, limit...)(r)
}

// RequireSilent fails if Kubernetes goes on hearing from the kubelet.
func (n *Node) RequireSilent(r *run.Run) error {
	_, err := run.Wait(r, kube.AwaitSilent, "Kubernetes to give "+n.target.Name+" up", n.target, run.Within(silenceLimit))
	if api.IsType(err, api.TimedOut) {
		return api.Errorf(api.MachineNotDead, "%s is not dead: its kubelet still reports to Kubernetes", n.target.Name).
			WithHint("power it off, or make its Talos API reachable")
	}
	return err
}

// Delete deletes the Node, once guard has passed.
func (n *Node) Delete(guard run.Work) []run.Step {
	var details run.Details
	details.Add("UID", n.target.UID)
	details.Add("machine ID", n.target.MachineID)
	return []run.Step{{
		Name: "delete-node", Summary: "Delete Node " + n.target.Name + " from Kubernetes", Details: details, Irreversible: true,
		Guard: guard,
		Do: func(r *run.Run) error {
			gone, err := run.Do(r, kube.DeleteNode, n.target)
			if err != nil || gone {
				return node.UntouchedIfRefused(err)
			}
			return run.Await(kube.AwaitDeleted, "Node "+n.target.Name+" to go", n.target, run.Within(finalizerLimit))(r)
		},
	}}
}
