package sandbox

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/talos"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/sandbox/zos"
)

// Fault is something that a user can make happen to a running sandbox.
type Fault struct {
	// Name is the command, Argument says what it takes, and Summary what it does.
	Name, Argument, Summary string
	Apply                   func(s *Sandbox, argument string) error
}

// Faults lists what can be rehearsed.
var Faults = []Fault{
	onServer("power-off", "Cut a server's power", func(s *Sandbox, i int) { s.Rack.PowerOff(i) }),
	onServer("power-on", "Press a server's power button", func(s *Sandbox, i int) { s.Rack.PowerOn(i) }),
	onServer("kill-bmc", "Make a server's BMC stop answering", func(s *Sandbox, i int) { s.Rack.Update(i, rack.KillBMC) }),
	inMAAS("fail-commissioning", "Make a server's commissioning fail", maas.Faults{CommissioningFails: true}),
	inMAAS("hang-commissioning", "Make a server's commissioning last until it is mended", maas.Faults{CommissioningHangs: true}),
	inMAAS("fail-testing", "Make a server's hardware tests fail", maas.Faults{TestingFails: true}),
	inMAAS("fail-deploy", "Make a server's deployment fail", maas.Faults{DeployFails: true}),
	inMAAS("fail-erase", "Make a server's disk erase fail", maas.Faults{EraseFails: true}),
	inMAAS("fail-disk", "Make a server's second disk unwritable", maas.Faults{DiskUnwritable: true}),
	inMAAS("fail-pxe", "Make a server never boot from the network", maas.Faults{NeverNetboots: true}),
	inTalos("hang", "Make a Talos node stop answering, with its power still on", func(s *Sandbox, node string) { s.Talos.Hang(node) }),
	inTalos("freeze-etcd", "Make a control plane's etcd hang", func(s *Sandbox, node string) { s.Talos.FreezeEtcd(node, true) }),
	inTalos("fail-wipe", "Make a Talos node return from a reset unwiped", func(s *Sandbox, node string) { s.Talos.SetFaults(node, talos.Faults{WipeFails: true}) }),
	inTalos("fail-upgrade", "Make a Talos node return from an upgrade on its old version", func(s *Sandbox, node string) { s.Talos.SetFaults(node, talos.Faults{BootsOldImage: true}) }),
	inTalos("hold-drain", "Start a pod on a Talos node that a disruption budget will not let go", (*Sandbox).holdDrain),
	onServer("mend", "Clear a server's faults", func(s *Sandbox, i int) {
		s.Rack.Update(i, func(server *rack.Server) { server.BMC.Dead = false })
		s.MAAS.SetFaults(i, maas.Faults{})
		s.mendClusterNode(s.Rack.Server(i).Name)
	}),
	onVolume("hold-unmount", "Make a Nomad volume's unmount last until it is mended", nomad.Behaviour{HoldUnmount: true}),
	onVolume("fail-unmount", "Make a Nomad volume's unmount fail, which Nomad does not show", nomad.Behaviour{FailUnmount: true}),
	onVolume("mend-volume", "Clear a Nomad volume's faults", nomad.Behaviour{}),
	onZOSNode("hold-queue", "Have another tenant's job occupy a ZOS node's queue", (*zos.Node).Hold),
	onZOSNode("release-queue", "Free a ZOS node's queue", (*zos.Node).Release),
	onZOSNode("reboot-node", "Reboot a ZOS node, which loses its queue", (*zos.Node).Reboot),
	{"lose-reply", "SYSTEM", "Carry out a system's next write, but lose its reply", func(s *Sandbox, system string) error {
		for _, simulator := range simulators {
			if simulator.name == system || system == "kube" {
				s.options.Tap.OnceIf(func(c wire.Call) bool { return c.Write && c.System == system }, wire.LoseReply)
				return nil
			}
		}
		return fmt.Errorf("the sandbox has no system %q", system)
	}},
}

func inMAAS(name, summary string, faults maas.Faults) Fault {
	return onServer(name, summary, func(s *Sandbox, i int) { s.MAAS.SetFaults(i, faults) })
}

func onServer(name, summary string, apply func(s *Sandbox, index int)) Fault {
	return Fault{name, "NAME", summary, func(s *Sandbox, server string) error {
		index, err := s.findServer(server)
		if err == nil {
			apply(s, index)
		}
		return err
	}}
}

func (s *Sandbox) findServer(name string) (int, error) {
	if index, err := strconv.Atoi(name); err == nil && index >= 1 && index <= s.Rack.Len() {
		return index, nil
	}
	if server, ok := s.Rack.ByName(name); ok {
		return server.Index, nil
	}
	macs := []string{strings.ToLower(name)}
	machine, _ := s.MAAS.Machine(name)
	for _, nic := range machine.Interfaces {
		macs = append(macs, nic.MAC)
	}
	for _, mac := range macs {
		if server, ok := s.Rack.ByMAC(mac); ok {
			return server.Index, nil
		}
	}
	return 0, fmt.Errorf("the sandbox has no server %q; give its number, a MAC, or its name in MAAS or a cluster", name)
}
