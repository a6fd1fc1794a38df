package rehearse

import (
	"fmt"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

func tellEnroll(s *stage) {
	const enroll = "machine enroll -f node01.yaml"
	server := s.Rack.Server(1)
	file := func(bmc string) string {
		return fmt.Sprintf("hostname: node01\npxe_mac_address: %s\npower_type: ipmi\n"+
			"power_parameters: {power_address: %s, power_user: %s, power_pass: {secret: BMC}}\n", server.PXEMAC(), bmc, rack.BMCUser)
	}

	s.say("Enroll a server, with a typo in its BMC address.")
	s.write("node01.yaml", file("198.18.99.1"))
	s.run(enroll, api.RolledBack)
	_, left := s.MAAS.Machine(server.PXEMAC())
	s.show(!left, "MAAS has no record of %s, so nothing blocks a second try", server.PXEMAC())

	s.say("Correct the address and run the same command.")
	s.write("node01.yaml", file(server.BMC.Address))
	s.run(enroll, api.Done)
	machine, _ := s.MAAS.Machine("node01")
	s.show(machine.Status == maas.Ready, "node01 is Ready in MAAS")

	s.say("Run it once more.")
	s.run(enroll, api.Unchanged)
	machine, _ = s.MAAS.Machine("node01")
	s.show(machine.Commissionings == 1, "node01 has been commissioned exactly once")
}
