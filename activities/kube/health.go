package kube

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/internal/text"
)

// The activities that hold a cluster to what it was before a node's maintenance.
var (
	// ReadHealth reads that, before the drain.
	ReadHealth = task.Read(Tasks, "KubeReadHealth", "Note how healthy the workloads are", (*Client).readHealth)
	// AwaitRecovered waits until the Node is Ready, and its workloads and the stores are no worse than they were.
	AwaitRecovered = task.Wait(Tasks, "KubeAwaitRecovered", (*Client).awaitRecovered)
)

// Health is how well a Node's workloads are doing, wherever their pods run.
// It counts what is amiss, and not what is ready, since a workload may be scaled down or replaced meanwhile.
type Health struct {
	Namespaces []string `json:"namespaces,omitempty"`
	// Unready counts the pods that are not ready, by controller. Short counts those that each disruption budget lacks.
	Unready map[string]int `json:"unready,omitempty"`
	Short   map[string]int `json:"short,omitempty"`
	// Daemons has the containers of each DaemonSet that has a ready pod on the Node.
	Daemons map[string][]string `json:"daemons,omitempty"`
	Drivers []string            `json:"drivers,omitempty"`
	// Stores is true if the cluster has Longhorn or Rook, and Problems are those that they have.
	Stores   bool     `json:"stores,omitempty"`
	Problems []string `json:"problems,omitempty"`
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// ownerKind is "" for a pod that has no controller, has finished or is going.
func ownerKind(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return ""
	}
	return owner.Kind
}

func readyDaemons(pods []corev1.Pod) map[string][]string {
	daemons := map[string][]string{}
	for _, pod := range pods {
		if ownerKind(&pod) == "DaemonSet" && isReady(&pod) {
			containers := []string{}
			for _, container := range pod.Status.ContainerStatuses {
				containers = append(containers, text.Digest(container.ContainerID))
			}
			daemons[identify(&pod).Controller] = containers
		}
	}
	return daemons
}

func (c *Client) readHealth(ctx context.Context, t Target) (Health, error) {
	s := c.via(t.Via)
	node, err := s.present(ctx, t)
	if err != nil {
		return Health{}, err
	}
	pods, err := s.pods(ctx, t.Name)
	if err != nil {
		return Health{}, err
	}
	h := Health{Unready: map[string]int{}, Daemons: readyDaemons(pods), Drivers: csiDrivers(node)}
	for _, pod := range pods {
		if kind := ownerKind(&pod); kind != "" && kind != "Job" && !belongsToNode(&pod) {
			h.Unready[identify(&pod).Controller], h.Namespaces = 0, append(h.Namespaces, pod.Namespace)
		}
	}
	h.Namespaces = slices.Compact(slices.Sorted(slices.Values(h.Namespaces)))
	if h.Unready, h.Short, err = s.countAmiss(ctx, h); err != nil {
		return h, err
	}
	stores, err := s.stores(ctx)
	if h.Stores = len(stores.names()) > 0; err != nil || !h.Stores {
		return h, err
	}
	nodes, err := list[corev1.Node](ctx, s, nodesPath, "")
	h.Problems = stores.problems(nodes)
	return h, err
}

// countAmiss counts anew for the controllers that a Health has, and for the budgets that cover their pods.
func (s *session) countAmiss(ctx context.Context, of Health) (unready, short map[string]int, err error) {
	unready, short = map[string]int{}, map[string]int{}
	for _, namespace := range of.Namespaces {
		pods, err := list[corev1.Pod](ctx, s, "/api/v1/namespaces/"+namespace+"/pods", "")
		if err != nil {
			return nil, nil, err
		}
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
			_, displaced := of.Unready[identify(&pod).Controller]
			return !displaced || ownerKind(&pod) == ""
		})
		for _, pod := range pods {
			n := unready[identify(&pod).Controller]
			if !isReady(&pod) {
				n++
			}
			unready[identify(&pod).Controller] = n
		}
		budgets, err := list[policyv1.PodDisruptionBudget](ctx, s, "/apis/policy/v1/namespaces/"+namespace+"/poddisruptionbudgets", "")
		if err != nil {
			return nil, nil, err
		}
		for _, b := range budgets {
			name := "disruption budget " + namespace + "/" + b.Name
			if _, known := of.Short[name]; known || covers(&b, pods) {
				short[name] = lacks(&b)
			}
		}
	}
	return unready, short, nil
}

func covers(b *policyv1.PodDisruptionBudget, pods []corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
	return err == nil && slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) })
}

// lacks takes a status that is out of date for a pod that is missing.
func lacks(b *policyv1.PodDisruptionBudget) int {
	missing := int(b.Status.ExpectedPods - b.Status.CurrentHealthy)
	if b.Status.ObservedGeneration != b.Generation {
		missing++
	}
	return missing
}

// Recovery is the input of AwaitRecovered. Its Node goes by name alone, since a reinstall gives it another installation.
type Recovery struct {
	Locating
	Before Health `json:"before"`
}

func (c *Client) awaitRecovered(ctx context.Context, in Recovery) (task.None, error) {
	stale := map[string]string{}
	return task.None{}, task.Poll(ctx, func() (string, error) {
		s := c.via(in.Via)
		node, err := s.node(ctx, in.Name)
		if node == nil || readiness(node).Status != corev1.ConditionTrue {
			return "Node " + in.Name + " is not Ready", err
		}
		worse, err := s.absentAgents(ctx, node, in.Before, false)
		if err != nil {
			return "", err
		}
		unready, short, err := s.countAmiss(ctx, in.Before)
		if err != nil {
			return "", err
		}
		worse = slices.Concat(worse, grown(in.Before.Unready, unready), grown(in.Before.Short, short))
		if len(worse) > 0 || !in.Before.Stores {
			return text.Few(worse, 5), nil
		}
		nodes, err := list[corev1.Node](ctx, s, nodesPath, "")
		if err != nil {
			return "", err
		}
		problems, err := s.storeProblems(ctx, nodes, stale)
		return text.Few(slices.DeleteFunc(problems, func(p string) bool { return slices.Contains(in.Before.Problems, p) }), 5), err
	})
}

func grown(before, now map[string]int) (worse []string) {
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if more := now[name] - before[name]; more > 0 {
			worse = append(worse, name+" is still short of "+text.Count(more, "ready pod"))
		}
	}
	return worse
}
