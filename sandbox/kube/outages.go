package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// noteOutages records each new set of Nodes that are cordoned or have no kubelet.
func (s *Server) noteOutages() {
	var out []string
	for _, node := range all[*corev1.Node](s) {
		if node.Spec.Unschedulable || !s.kubelets[node.Name] {
			out = append(out, node.Name)
		}
	}
	if !slices.Equal(out, s.out) && len(out) > 0 {
		s.outages = append(s.outages, out)
	}
	s.out = out
}

// Outages lists, oldest first, each set of Nodes that were out of service together.
func (s *Server) Outages() [][]string {
	defer s.lock()()
	return slices.Clone(s.outages)
}
