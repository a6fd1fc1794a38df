package sandbox

import (
	"context"
	"fmt"

	"github.com/slipway-dev/slipway/sandbox/nomad"
)

func (s *Sandbox) startNomad(ctx context.Context) error {
	var clients []nomad.Client
	servers := map[string]int{}
	for _, name := range []string{"n-1", "n-2"} {
		server, machine := s.AddNode(name)
		clients = append(clients, clientOf(server, machine))
		servers[name] = server.Index
	}
	s.Nomad = nomad.New(nomad.Options{Phase: s.options.Phase, Tap: s.options.Tap, Clients: clients})
	// Only now: the news that a server was switched on may still be on its way.
	for name, index := range servers {
		s.agents.set(index, s.nomadAgent(name))
	}
	s.Nomad.Seed()
	s.closers = append(s.closers, s.Nomad.Close)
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
