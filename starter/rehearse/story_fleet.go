package rehearse

import (
	"fmt"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
)

func tellFleet(s *stage) {
	const (
		enroll      = "fleet enroll -f rack2.csv --power-type ipmi --power-user admin --power-pass-secret BMC --max-failures 2"
		first, last = 11, 16
		mistyped    = 14
	)
	file := func(typo bool) string {
		rows := "Rack 2, delivered on Monday\nName;MAC address;BMC IP\n"
		for i := first; i <= last; i++ {
			server := s.Rack.Server(i)
			if typo && i == mistyped {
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

	s.say("Enroll six servers from a spreadsheet's export, in which one BMC address is wrong.")
	s.write("rack2.csv", file(true))
	s.run(enroll, api.Partial)
	_, left := s.MAAS.Machine(s.Rack.Server(mistyped).PXEMAC())
	s.show(readyOnce() == last-first && !left, "five machines are Ready, and MAAS has no record of the sixth")

	s.say("Correct the file and run it again.")
	s.write("rack2.csv", file(false))
	s.run(enroll, api.Done)
	s.show(readyOnce() == last-first+1, "all six are Ready, each commissioned exactly once")
}
