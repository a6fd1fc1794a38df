package sandbox

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/sandbox/zos"
)

func (s *Sandbox) startZOS(ctx context.Context) error {
	s.ZOS = zos.New(zos.Options{Phase: s.options.Phase, Tap: s.options.Tap})
	s.ZOS.Seed(s.ZOS.Current, 100, zos.Disk("mydisk1", 15), zos.VM("vm1", "mydisk1"))
	s.ZOS.Seed(s.ZOS.Legacy, 200, zos.Disk("mydisk1", 15), zos.VM("vm1", "mydisk1"))
	relay, err := s.serveHTTP(ctx, s.ZOS.Relay())
	if err != nil {
		return err
	}
	chain, err := s.serveHTTP(ctx, s.ZOS.Chain())
	if err != nil {
		return err
	}
	s.closers = append(s.closers, s.ZOS.Close)
	relay, chain = strings.Replace(relay, "http", "ws", 1), strings.Replace(chain, "http", "ws", 1)
	s.Env["MNEMONIC"], s.Env["KEY_TYPE"] = s.ZOS.Mnemonic(), "sr25519"
	// NETWORK is set so that a shell's own cannot stay in force; the two URLs win over it.
	s.Env["NETWORK"], s.Env["RELAY_URL"], s.Env["SUBSTRATE_URL"] = "dev", relay, chain
	s.Env["SLIPWAY_ZOS_CHAIN_LAG"] = "1ms"
	return s.ZOS.Connect(relay, chain)
}

func onZOSNode(name, summary string, apply func(*zos.Node)) Fault {
	return Fault{name, "CONTRACT", summary, func(s *Sandbox, contract string) error {
		id, _ := strconv.ParseUint(contract, 10, 64)
		node := s.ZOS.NodeOf(id)
		if node == nil {
			return fmt.Errorf("the sandbox has no contract %q; it starts with 100 and 200", contract)
		}
		apply(node)
		return nil
	}}
}
