package kubenode

import (
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/run"
)

const (
	// drainCalls are one that lists the pods, one that evicts them, and one for those that have arrived meanwhile.
	// It keeps a history short, and another value needs a new run.Edition.
	drainCalls = 3
	// evictionRounds is twice the pods that a node runs by default, each of which a budget may let go alone.
	evictionRounds = 220
)

// storageLock lets one run at a time look for its turn at Longhorn and Rook.
var storageLock = run.Lock{System: kube.System, Kind: "storage", Name: "turn"}

// AwaitStorage comes after the cordon, so that no replica is rebuilt on a node that is to go.
func (n *Node) AwaitStorage(stores []string, allowDegraded bool) []run.Step {
	if len(stores) == 0 {
		return nil
	}
	summary := "Wait until no other node is leaving " + strings.Join(stores, " and ")
	if !allowDegraded {
		summary += ", and the storage is healthy"
	}
	return []run.Step{{
		Name: "await-storage", Summary: summary + ", before " + n.target.Name + " goes", Lock: storageLock,
		Do: func(r *run.Run) error {
			request := kube.StorageRequest{Target: n.target, Degraded: allowDegraded}
			_, err := run.Wait(r, kube.AwaitStorage, "the storage to be able to spare "+n.target.Name, request)
			if api.IsType(err, api.Cancelled) {
				r.Unsettled()
			} else if api.IsType(err, api.TimedOut) && !request.Degraded {
				return api.AsError(err).WithHint("raise `timeout`; if the storage cannot become healthy, set allow_degraded_storage")
			}
			return err
		},
	}}
}

// Drain evicts the pods, and waits for their volumes to detach.
func (n *Node) Drain() []run.Step {
	return []run.Step{{
		Name: "drain", Summary: "Evict the pods on " + n.target.Name + ", and wait for their volumes to detach",
		// Two runs can each plan to leave a volume to the other's node. Each cordons before it looks again, so one sees the other.
		Guard: run.Call(kube.CheckRemoval, n.alone()),
		Do:    n.EvictAll,
		Undo: func(r *run.Run) error {
			n.findEvicted(r)
			if len(*n.evicted) > 0 {
				r.Warn("pods that were evicted from %s do not move back: %s", n.target.Name, text.Few(*n.evicted, 10))
			}
			return nil
		},
	}}
}

// EvictAll returns once the node is drained. It is also the Refresh of what follows the drain, since pods can still arrive.
func (n *Node) EvictAll(r *run.Run) error {
	if !r.Since(run.SecondEdition) {
		return n.evictInTurns(r)
	}
	what := n.target.Name + " to drain"
	if n.drained {
		what = "any new pods to leave " + n.target.Name
	}
	for call := 1; ; call++ {
		request := kube.DrainRequest{Target: n.target, Consent: n.consent, Pods: n.evicting, Evicted: n.controllers, Stays: n.stays, Last: call == drainCalls}
		next, err := run.Wait(r, kube.Drain, what, request)
		if err != nil {
			if api.IsType(err, api.Cancelled) && len(n.evicting) > 0 {
				// The activity goes on evicting until its worker hears of the cancellation.
				r.Unsettled()
			}
			return err
		}
		n.noteEvicted(n.evicting)
		n.evicting = next
		if len(next) == 0 {
			n.drained = true
			return nil
		}
		for _, pod := range next {
			if !slices.Contains(n.controllers, pod.Controller) {
				n.controllers = append(n.controllers, pod.Controller)
			}
		}
	}
}

func (n *Node) noteEvicted(pods []kube.Pod) {
	for _, name := range podNames(pods) {
		if !slices.Contains(*n.evicted, name) {
			*n.evicted = append(*n.evicted, name)
		}
	}
}

// findEvicted accounts for a drain that was cut short. It only serves the report, so its failure keeps no node cordoned.
func (n *Node) findEvicted(r *run.Run) {
	if len(n.evicting) == 0 {
		return
	}
	evicted, err := run.Do(r, kube.ListEvicted, kube.DrainRequest{Target: n.target, Pods: n.evicting})
	n.noteEvicted(evicted)
	if err != nil {
		n.warnOfUnknown(r, n.evicting)
	}
}

func (n *Node) warnOfUnknown(r *run.Run, pods []kube.Pod) {
	r.Warn("pods that may or may not have been evicted from %s: %s", n.target.Name, text.Few(podNames(pods), 10))
}

// evictInTurns is EvictAll in a run of the first edition.
func (n *Node) evictInTurns(r *run.Run) error {
	request := kube.DrainRequest{Target: n.target, Consent: n.consent}
	for range evictionRounds {
		request.Pods = nil
		pods, err := run.Wait(r, kube.AwaitEvictable, n.target.Name+" to drain", request)
		if err != nil || len(pods) == 0 {
			return err
		}
		request.Pods = slices.Clone(pods)
		refused, err := run.Do(r, kube.Evict, request)
		if err != nil {
			n.warnOfUnknown(r, pods)
			return err
		}
		n.noteEvicted(slices.DeleteFunc(pods, func(pod kube.Pod) bool {
			return slices.ContainsFunc(refused, func(p kube.Pod) bool { return p.UID == pod.UID })
		}))
	}
	return api.Errorf(api.ChangedMeanwhile, "pods keep arriving on %s although it is cordoned, such as %s", n.target.Name, request.Pods[0]).
		WithHint("their controller sets nodeName or tolerates the cordon; change or stop it")
}

func podNames(pods []kube.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, pod.String())
	}
	return names
}
