package zos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	substrate "github.com/threefoldtech/tfchain/clients/tfchain-client-go"
	"github.com/threefoldtech/tfgrid-sdk-go/rmb-sdk-go/peer"
	rmb "github.com/threefoldtech/tfgrid-sdk-go/rmb-sdk-go/peer/types"

	"github.com/slipway-dev/slipway/sandbox/wire"
)

// Connect puts the nodes on the relay, as real RMB peers, once Relay and Chain are served at these URLs.
func (g *Grid) Connect(relayURL, chainURL string) error {
	for _, n := range g.nodes() {
		twin := nodeTwin(n.id)
		handle := func(ctx context.Context, p *peer.Peer, envelope *rmb.Envelope, err error) {
			if err == nil && envelope.GetRequest() != nil {
				go g.serve(ctx, n, p, envelope)
			}
		}
		if _, err := peer.NewPeer(g.ctx, g.seeds[twin], substrate.NewManager(chainURL), handle, peer.WithRelay(relayURL), peer.WithKeyType(peer.KeyTypeEd25519)); err != nil {
			return fmt.Errorf("connect node %d: %w", n.id, err)
		}
		for giveUp := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
			if _, online := g.peers.Load(address(twin, "")); online {
				break
			}
			if time.Now().After(giveUp) {
				return fmt.Errorf("node %d does not reach the relay", n.id)
			}
		}
	}
	return nil
}

func (g *Grid) serve(ctx context.Context, n *Node, p *peer.Peer, envelope *rmb.Envelope) {
	command, source := envelope.GetRequest().GetCommand(), envelope.GetSource()
	var reply any
	var refusal error
	call := wire.Call{System: system, Name: command, Write: command == "zos.deployment.update" || command == "zos.deployment.deploy"}
	if g.tap.Carry(call, func() { reply, refusal = n.answer(source.GetTwin(), command, envelope.GetPlain()) }) {
		_ = p.SendResponse(ctx, envelope.GetUid(), source.GetTwin(), source.Connection, refusal, reply, envelope.GetExpiration())
	}
}

func (n *Node) answer(sender uint32, command string, payload []byte) (any, error) {
	var d Deployment
	if err := json.Unmarshal(payload, &d); err != nil {
		return nil, err
	}
	// A caller sees only its own twin's deployments.
	own, err := n.Get(d.ContractID)
	if err == nil && own.TwinID != sender {
		err = errNotFound
	}
	switch {
	case command == "zos.deployment.deploy":
		return nil, n.deploy(sender, d)
	case command == "zos.deployment.update":
		return nil, n.update(sender, d)
	case command == "zos.deployment.get":
		return own, err
	case command == "zos.deployment.changes" && err != nil:
		return nil, err
	case command == "zos.deployment.changes":
		return n.Changes(d.ContractID)
	case command == "zos.deployment.list" && !n.legacy:
		return n.list(sender), nil
	case command == "zos.deployment.delete":
		return nil, errors.New("deletion over the api is disabled, please cancel your contract instead")
	case command == "zos.system.version":
		defer n.lock()()
		return map[string]string{"zos": n.version, "zinit": "0.2.14"}, nil
	default:
		return nil, errors.New("function is not found")
	}
}
