package sandbox

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

// agent is a Nomad client or a kubelet on a server's disk. It starts and stops with the system there.
type agent func(running bool)

// agents holds the agent of each server that has one.
type agents struct {
	mu       sync.Mutex
	byServer map[int]agent
}

func (a *agents) set(server int, installed agent) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byServer == nil {
		a.byServer = map[int]agent{}
	}
	a.byServer[server] = installed
}

func (a *agents) run(server int, running bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if installed := a.byServer[server]; installed != nil {
		installed(running)
	}
}

func (s *Sandbox) powered(c rack.PowerChange) {
	disks := s.Rack.Server(c.Index).Disks
	s.agents.run(c.Index, c.On && !c.FromNetwork && len(disks) > 0 && disks[0].HasData)
}

// installed replaces a server's agent. A line "# sandbox-join: SYSTEM" in the user data stands for a script that installs one.
func (s *Sandbox) installed(index int, machine maas.Machine) {
	s.agents.run(index, false)
	s.agents.set(index, nil)
	lines := strings.Split(machine.UserData, "\n")
	joins := func(system string) bool {
		return slices.ContainsFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "# sandbox-join: "+system })
	}
	time.AfterFunc(s.options.Phase, func() {
		switch server := s.Rack.Server(index); {
		case !server.On:
		case joins("nomad") && s.Nomad != nil:
			s.Nomad.Register(clientOf(server, machine))
			s.agents.set(index, s.nomadAgent(machine.Hostname))
		case joins("kubernetes") && s.Kube != nil:
			s.agents.set(index, s.kubelet(server, machine))
			s.agents.run(index, true)
		}
	})
}

func addressOf(machine maas.Machine) (address string) {
	for _, nic := range machine.Interfaces {
		for _, link := range nic.Links {
			if link.IP != "" {
				address = link.IP
			}
		}
	}
	return address
}

func clientOf(server rack.Server, machine maas.Machine) nomad.Client {
	return nomad.Client{Name: machine.Hostname, MAC: server.PXEMAC(), Attributes: map[string]string{"unique.network.ip-address": addressOf(machine)}}
}

func (s *Sandbox) nomadAgent(name string) agent {
	return func(running bool) { s.Nomad.SetPower(name, running) }
}

func (s *Sandbox) kubelet(server rack.Server, machine maas.Machine) agent {
	k := kube.Kubelet{
		Name: strings.ToLower(machine.Hostname), Address: addressOf(machine), MachineID: rand.Text(), SystemUUID: server.UUID, OS: "Ubuntu 24.04 LTS",
	}
	return func(running bool) {
		if k.BootID = rand.Text(); running {
			s.Kube.StartKubelet(k)
		} else {
			s.Kube.StopKubelet(k.Name)
		}
	}
}
