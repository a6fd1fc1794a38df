package rehearse

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
)

func tellRoll(s *stage) {
	const version = "v1.13.10"
	s.say("Upgrade the cluster. A disruption budget holds the drain of w-2, until its database has a second pod.")
	s.Kube.Put(kube.Pod("db-0", "db", "w-2", kube.ControlledBy("ReplicaSet")), kube.Budget("db", 1))
	ctx, stop := context.WithCancel(s.ctx)
	waited := make(chan bool, 1)
	go func() { waited <- s.scaleUpDatabase(ctx) }()
	s.run("fleet maintain --all --upgrade "+version, api.Done)
	stop()
	s.show(<-waited, "w-2 was not touched while the budget held")
	s.show(!slices.ContainsFunc(s.Talos.Names(), func(name string) bool {
		return s.Talos.Machine(name).Version != version || s.Talos.Machine(name).Boots != 1
	}), "all six nodes run %s, after one reboot each", version)
	s.show(len(slices.Concat(s.Kube.Outages()...)) == 6 && len(s.Etcd.Mishaps()) == 0, "they were out one at a time: %s", strings.Join(slices.Concat(s.Kube.Outages()...), ", "))

	s.say("The control plane cp-2 dies. Swap it for a spare, under the same name.")
	s.Talos.PowerOff("cp-2")
	s.run("cluster replace cp-2 --with 198.19.250.21 --config-file talos/cp-2.yaml --allow-dead", api.Done)
	s.show(len(s.Etcd.List()) == 3 && s.Etcd.Serves(s.Talos.Machine("spare-1").Etcd), "etcd has three members again, and the spare is one")
}

// scaleUpDatabase lets the budget hold for a while, and reports whether w-2 was left alone meanwhile.
func (s *stage) scaleUpDatabase(ctx context.Context) bool {
	for ctx.Err() == nil && !kube.Get[*corev1.Node](s.Kube, "", "w-2").Spec.Unschedulable {
		time.Sleep(20 * time.Millisecond)
	}
	time.Sleep(2 * time.Second)
	untouched := s.Talos.Machine("w-2").Installs == 0
	s.Kube.Put(kube.Pod("db-1", "db", "w-1", kube.ControlledBy("ReplicaSet")))
	return untouched
}
