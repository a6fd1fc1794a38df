package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Running names the pods of a Node that have not ended, and the claims that they mount. via lists control planes to ask through.
func (c *Client) Running(ctx context.Context, node string, via []string) (pods, claims []string, err error) {
	found, err := c.via(via).pods(ctx, node)
	for _, pod := range found {
		if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		pods = append(pods, podName(&pod))
		for _, claim := range claimsOf(&pod) {
			claims = append(claims, pod.Namespace+"/"+claim)
		}
	}
	slices.Sort(pods)
	slices.Sort(claims)
	return pods, slices.Compact(claims), err
}
