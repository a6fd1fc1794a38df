package kube

import (
	"context"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/internal/text"
)

// Runs of the first edition drain with these two, in turns. They are here so that those runs finish.
var (
	// AwaitEvictable waits until a node's pods are gone and their volumes detached, or returns the pods that may be evicted now.
	AwaitEvictable = task.Wait(Tasks, "KubeAwaitEvictable", (*Client).awaitEvictable)
	// Evict evicts pods, and returns those that it was not allowed to after all.
	Evict = task.Change(Tasks, "KubeEvict", "Evict pods", (*Client).evict)
)

func (c *Client) awaitEvictable(ctx context.Context, in DrainRequest) (evictable []Pod, err error) {
	err = task.Poll(ctx, func() (seen string, err error) {
		s := c.via(in.Via)
		if exists, err := s.cordoned(ctx, in.Target); !exists {
			return "", err
		}
		pods, err := s.pods(ctx, in.Name)
		if err != nil {
			return "", err
		}
		// A pod may have arrived since the plan.
		if err := in.Consent.Allow(in.Name, PodLosses(pods)); err != nil {
			return "", err
		}
		var held []string
		if evictable, held, err = s.sortPods(ctx, pods); err != nil || len(evictable) > 0 {
			return "", err
		}
		if len(held) == 0 {
			held, err = s.attachedVolumes(ctx, in.Name, pods)
		}
		return text.Few(held, 5), err
	})
	return evictable, err
}

// sortPods tries each eviction as a dry run, which spends no budget, and says what holds the rest.
func (s *session) sortPods(ctx context.Context, pods []corev1.Pod) (evictable []Pod, held []string, err error) {
	for _, found := range pods {
		if belongsToNode(&found) || found.DeletionTimestamp != nil {
			continue
		}
		pod := identify(&found)
		switch hold, err := s.evictPod(ctx, pod, url.Values{"dryRun": {metav1.DryRunAll}}); {
		case err != nil:
			return nil, nil, err
		case hold != "":
			held = append(held, "pod "+pod.String()+" "+hold)
		default:
			evictable = append(evictable, pod)
		}
	}
	return evictable, append(held, terminating(pods)...), nil
}

func (c *Client) evict(ctx context.Context, in DrainRequest) (refused []Pod, err error) {
	s := c.via(in.Via)
	if exists, err := s.cordoned(ctx, in.Target); !exists {
		return in.Pods, err
	}
	for _, pod := range in.Pods {
		// Pods that share a budget all pass the dry run, though only some may go.
		if hold, err := s.evictPod(ctx, pod, nil); err != nil {
			return nil, err
		} else if hold != "" {
			refused = append(refused, pod)
		}
	}
	return refused, nil
}
