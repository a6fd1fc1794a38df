package rehearse

import (
	"slices"

	nomadapi "github.com/hashicorp/nomad/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/nomad"
)

func tellEvacuate(s *stage) {
	retired := func(name string) bool {
		server, _ := s.Rack.ByName(name)
		_, listed := s.MAAS.Machine(name)
		return !listed && !server.On && !server.Disks[0].HasData
	}
	client, err := nomadapi.NewClient(&nomadapi.Config{Address: s.Env["NOMAD_ADDR"], SecretID: s.Env["NOMAD_TOKEN"]})
	if s.err = err; err != nil {
		return
	}

	s.say("Decommission n-1. MAAS only knows that it is deployed, but job web runs there with a volume.")
	s.run("machine decommission n-1 --allow-deployed", api.Refused)

	s.say("Take it out of Nomad in the same run. The sandbox's CSI plugin keeps no data on its hosts.")
	s.run("machine decommission n-1 --evacuate --allow-unchecked-erase", api.Done)
	s.Nomad.Settle()
	attached := s.Nomad.Storage().Disk(nomad.ExternalID("my-volume")).Attached
	s.show(slices.Equal(attached, []string{"n-2"}), "web and its volume are on n-2")
	nodes, _, err := client.Nodes().List(nil)
	s.show(err == nil && len(nodes) == 1 && retired("n-1"), "n-1 is erased and off, and neither Nomad nor MAAS has it")

	s.say("The Kubernetes worker w-2 has lost its power. The same command removes it.")
	s.Talos.PowerOff("w-2")
	s.run("machine decommission w-2 --evacuate", api.Done)
	s.show(retired("w-2") && kube.Get[*corev1.Node](s.Kube, "", "w-2") == nil, "w-2 is erased, and its Node was deleted only after its BMC said that it was off")
}
