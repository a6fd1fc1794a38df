package rehearse

import (
	"fmt"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

func tellEnroll(s *stage) {
	const enroll = "machine enroll --yes -f -"
	server := s.Rack.Server(1)
	file := func(bmc string) string {
		return fmt.Sprintf("hostname: node01\npxe_mac_address: %s\npower_type: ipmi\n"+
			"power_parameters: {power_address: %s, power_user: %s, power_pass: {secret: BMC}}\n", server.PXEMAC(), bmc, rack.BMCUser)
	}
	s.Env["SLIPWAY_SECRET_BMC"] = rack.BMCPassword

	s.say("Enroll a server, with a typo in its BMC address.")
	s.run(enroll, file("198.18.99.1"), api.ExitRolledBack)
	_, left := s.MAAS.Machine(server.PXEMAC())
	s.show(!left, "MAAS has no row for %s, so nothing blocks a retry", server.PXEMAC())

	s.say("Correct the address and run the same command.")
	s.run(enroll, file(server.BMC.Address), api.ExitOK)
	machine, _ := s.MAAS.Machine("node01")
	s.show(machine.Status == maas.Ready, "node01 is Ready in MAAS")

	s.say("Run it once more.")
	s.run(enroll, file(server.BMC.Address), api.ExitOK)
	machine, _ = s.MAAS.Machine("node01")
	s.show(machine.Commissionings == 1, "node01 has been commissioned exactly once")
}
