package rehearse

import (
	"github.com/slipway-dev/slipway/api"
)

func tellDeployment(s *stage) {
	s.say("On a legacy ZOS node, remove a VM and change only its disk's description. The node will say nothing of the disk.")
	s.write("update.yaml", "contract_id: 200\nremove: [vm1]\nset: [{name: mydisk1, description: test}]\n")
	s.run("deployment update -f update.yaml", api.Done)
	now, err := s.ZOS.Legacy.Get(200)
	s.show(err == nil && now.Version == 1 && len(now.Workloads) == 1 && s.ZOS.Legacy.Queued() == 0,
		"vm1 is gone and stays so: one update was sent, and nothing timed out or was reverted")
}
