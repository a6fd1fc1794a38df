package workflows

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
	// With api.MaxClusterNodes it bounds a history, whose shape it decides.
	drainCalls = 3
	// evictionRounds is twice the pods that a node runs by default, each of which a budget may let go alone.
	evictionRounds = 220
)

// storageLock lets one run at a time look for its turn at Longhorn and Rook.
var storageLock = run.Lock{System: kube.System, Kind: "storage", Name: "turn"}

// awaitStorage comes after the cordon, so that no replica is rebuilt on a node that is to go.
func (l *leaver) awaitStorage() run.Step {
	summary := "Wait until no other node is leaving " + strings.Join(l.stores, " and ")
	if !l.in.AllowDegradedStorage {
		summary += ", and the storage is healthy"
	}
	return run.Step{
		Name: "await-storage", Summary: summary + ", before " + l.node.Name + " goes", Lock: storageLock,
		Do: func(r *run.Run) error {
			request := kube.StorageRequest{Target: l.node, Degraded: l.in.AllowDegradedStorage}
			_, err := run.Wait(r, kube.AwaitStorage, "the storage to be able to spare "+l.node.Name, request)
			if api.IsType(err, api.Cancelled) {
				r.Unsettled()
			} else if api.IsType(err, api.TimedOut) && !request.Degraded {
				return api.AsError(err).WithHint("raise `timeout`; if the storage cannot become healthy, set allow_degraded_storage")
			}
			return err
		},
	}
}

func (l *leaver) drain() run.Step {
	return run.Step{
		Name: "drain", Summary: "Evict the pods on " + l.node.Name + ", and wait for their volumes to detach",
		// Two runs can each plan to leave a volume to the other's node. Each cordons before it looks again, so one sees the other.
		Guard: func(r *run.Run) error {
			self := []string{l.node.Name}
			_, err := run.Do(r, kube.CheckRemoval, kube.RemovalRequest{Nodes: self, Leaving: self, Consent: l.consent, Via: l.target.Via})
			return err
		},
		Do: l.evictAll,
		Undo: func(r *run.Run) error {
			l.findEvicted(r)
			if len(l.result.Evicted) > 0 {
				r.Warn("pods that were evicted from %s do not move back: %s", l.node.Name, text.Few(l.result.Evicted, 10))
			}
			return nil
		},
	}
}

// evictAll returns once the node is drained. It is also the guard of what follows the drain, since pods can still arrive.
func (l *leaver) evictAll(r *run.Run) error {
	if !r.Since(run.SecondEdition) {
		return l.evictInTurns(r)
	}
	for call := 1; ; call++ {
		request := kube.DrainRequest{Target: l.node, Consent: l.consent, Pods: l.evicting, Evicted: l.controllers, Last: call == drainCalls}
		next, err := run.Wait(r, kube.Drain, l.node.Name+" to drain", request)
		if err != nil {
			if api.IsType(err, api.Cancelled) && len(l.evicting) > 0 {
				// The activity goes on evicting until its worker hears of the cancellation.
				r.Unsettled()
			}
			return err
		}
		l.noteEvicted(l.evicting)
		if l.evicting = next; len(next) == 0 {
			return nil
		}
		for _, pod := range next {
			if !slices.Contains(l.controllers, pod.Controller) {
				l.controllers = append(l.controllers, pod.Controller)
			}
		}
	}
}

func (l *leaver) noteEvicted(pods []kube.Pod) {
	for _, name := range podNames(pods) {
		if !slices.Contains(l.result.Evicted, name) {
			l.result.Evicted = append(l.result.Evicted, name)
		}
	}
}

// findEvicted accounts for a drain that was cut short. It only serves the report, so its failure keeps no node cordoned.
func (l *leaver) findEvicted(r *run.Run) {
	if len(l.evicting) == 0 {
		return
	}
	evicted, err := run.Do(r, kube.ListEvicted, kube.DrainRequest{Target: l.node, Pods: l.evicting})
	if l.noteEvicted(evicted); err != nil {
		l.warnOfUnknown(r, l.evicting)
	}
}

func (l *leaver) warnOfUnknown(r *run.Run, pods []kube.Pod) {
	r.Warn("pods that may or may not have been evicted from %s: %s", l.node.Name, text.Few(podNames(pods), 10))
}

// evictInTurns is evictAll in a run of the first edition.
func (l *leaver) evictInTurns(r *run.Run) error {
	request := kube.DrainRequest{Target: l.node, Consent: l.consent}
	for range evictionRounds {
		request.Pods = nil
		pods, err := run.Wait(r, kube.AwaitEvictable, l.node.Name+" to drain", request)
		if err != nil || len(pods) == 0 {
			return err
		}
		request.Pods = slices.Clone(pods)
		refused, err := run.Do(r, kube.Evict, request)
		if err != nil {
			l.warnOfUnknown(r, pods)
			return err
		}
		l.noteEvicted(slices.DeleteFunc(pods, func(pod kube.Pod) bool {
			return slices.ContainsFunc(refused, func(p kube.Pod) bool { return p.UID == pod.UID })
		}))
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
