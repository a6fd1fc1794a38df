package rehearse

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
)

func tellCluster(s *stage) {
	out := func(name string) bool {
		return s.Talos.Machine(name).Maintenance && kube.Get[*corev1.Node](s.Kube, "", name) == nil
	}

	s.say("Remove a worker, and the control plane that leads etcd.")
	s.run("cluster scale-down w-3 cp-1", api.Done)
	s.show(out("w-3") && out("cp-1"), "w-3 and cp-1 are wiped, and Kubernetes has no Node for either")
	s.show(len(s.Etcd.List()) == 2 && len(s.Etcd.Mishaps()) == 0, "etcd has two members, and never lost its quorum")

	s.say("Try to remove the other two control planes.")
	s.run("cluster scale-down cp-2 cp-3", api.Refused)
	s.show(len(s.Etcd.List()) == 2, "both are still there: slipway checks the whole request before it touches a node")

	s.say("Destroy the cluster, which you must confirm by its name.")
	s.run("cluster destroy --confirm sandbox", api.Done)
	s.show(!slices.ContainsFunc(s.Talos.Names(), func(name string) bool { return !s.Talos.Machine(name).Maintenance }),
		"all six machines are wiped and wait in maintenance mode")
}
