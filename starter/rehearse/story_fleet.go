package rehearse

import (
	"fmt"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

func tellFleet(s *stage) {
	const (
		enroll      = "fleet enroll --power-type ipmi --power-user admin --power-pass-secret BMC --max-failures 2 --yes -f -"
		first, last = 11, 16
		slip        = 14
	)
	file := func(typo bool) string {
		rows := "Rack 2, delivered on Monday\nName;MAC address;BMC IP\n"
		for i := first; i <= last; i++ {
			server := s.Rack.Server(i)
			if typo && i == slip {
				server.BMC.Address = "198.18.99.1"
			}
			rows += fmt.Sprintf("node%02d;%s;%s\n", i, strings.ReplaceAll(server.PXEMAC(), ":", "-"), server.BMC.Address)
		}
		return rows
	}
	readyOnce := func() (n int) {
		for i := first; i <= last; i++ {
			if machine, _ := s.MAAS.Machine(s.Rack.Server(i).PXEMAC()); machine.Status == maas.Ready && machine.Commissionings == 1 {
				n++
			}
		}
		return n
	}
	s.Env["SLIPWAY_SECRET_BMC"] = rack.BMCPassword

	s.say("Enroll a rack from a spreadsheet's export, in which one BMC address is wrong.")
	s.run(enroll, file(true), api.ExitRolledBack)
	_, left := s.MAAS.Machine(s.Rack.Server(slip).PXEMAC())
	s.show(readyOnce() == last-first && !left, "five machines are Ready, and the sixth has left no row")

	s.say("Correct the file and run it again.")
	s.run(enroll, file(false), api.ExitOK)
	s.show(readyOnce() == last-first+1, "all six are Ready, each commissioned exactly once")
}
