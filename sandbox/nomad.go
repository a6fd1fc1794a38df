package sandbox

import (
	"context"
	"fmt"

	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

func (s *Sandbox) startNomad(ctx context.Context) error {
	var clients []nomad.Client
	for _, name := range []string{"n-1", "n-2"} {
		server, machine := s.AddNode(name)
		client := nomad.Client{Name: name, MAC: server.PXEMAC(), Attributes: map[string]string{}}
		for _, nic := range machine.Interfaces {
			for _, link := range nic.Links {
				if link.IP != "" {
					client.Attributes["unique.network.ip-address"] = link.IP
				}
			}
		}
		clients = append(clients, client)
	}
	s.Nomad = nomad.New(nomad.Options{Phase: s.options.Phase, Tap: s.options.Tap, Clients: clients})
	s.Nomad.Seed()
	s.closers = append(s.closers, s.Nomad.Close, s.Rack.Watch(func(c rack.PowerChange) {
		// The agent is on the disk.
		disks := s.Rack.Server(c.Index).Disks
		s.Nomad.SetPower(c.Name, c.On && !c.FromNetwork && len(disks) > 0 && disks[0].HasData)
	}))
	url, err := s.serveHTTP(ctx, s.Nomad.Handler())
	s.Env["NOMAD_ADDR"], s.Env["NOMAD_TOKEN"] = url, s.Nomad.Token()
	// Set, so that a shell's own values for a real cluster do not stay in force.
	s.Env["NOMAD_NAMESPACE"], s.Env["NOMAD_REGION"] = "default", "global"
	return err
}

func onVolume(name, summary string, behaviour nomad.Behaviour) Fault {
	return Fault{name, "VOLUME", summary, func(s *Sandbox, volume string) error {
		if s.Nomad == nil || s.Nomad.Storage().Disk(nomad.ExternalID(volume)).Deleted {
			return fmt.Errorf("the sandbox has no Nomad volume %q", volume)
		}
		s.Nomad.Storage().Behave(nomad.ExternalID(volume), behaviour)
		return nil
	}}
}
