package zos

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"

	substrate "github.com/threefoldtech/tfchain/clients/tfchain-client-go"
	"github.com/threefoldtech/tfgrid-sdk-go/rmb-sdk-go/peer"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

type caller = *peer.RpcClient

// connect makes the RMB peer, once. Making one rewrites the twin on the chain if it differs, so that is ruled out first.
func (c *Client) connect(ctx context.Context) (caller, error) {
	c.dialling.Lock()
	defer c.dialling.Unlock()
	if c.peer != nil {
		return c.peer, nil
	}
	change, err := c.CompareTwin(ctx)
	if err != nil {
		return nil, err
	}
	if change.Needed() {
		return nil, api.Errorf(api.TwinMismatch, "%s, and talking to a node would rewrite it on the chain", change).
			WithHint("`slipway deployment update-twin` rewrites the twin, which can cut off other programs that use it")
	}
	_, phrase, err := c.identity(ctx)
	if err != nil {
		return nil, err
	}
	// Replies go to the twin and this name, so each process needs its own.
	connection := peer.WithSession("slipway-" + strings.ToLower(rand.Text()[:12]))
	if c.peer, err = bounded(ctx, func() (caller, error) {
		return peer.NewRpcClient(c.life, phrase, substrate.NewManager(c.chain.String()),
			peer.WithRelay(c.relay.String()), peer.WithKeyType(c.keyType), connection, peer.WithRequireFunctionalRelayOnStartup(true))
	}); err != nil {
		return nil, task.Outage(task.Again(fmt.Errorf("the relay at %s does not answer: %w", c.relay, err)))
	}
	return c.peer, nil
}

// Address is a deployment and the node that has it.
type Address struct {
	Contract uint64 `json:"contract"`
	Node     uint32 `json:"node"`
	NodeTwin uint32 `json:"node_twin"`
}

// verdictOfNode is an error that the node itself gave.
type verdictOfNode string

func (v verdictOfNode) Error() string { return string(v) }

var remoteError = regexp.MustCompile(`(?s)^remote error from twin \d+ \(.*?\): (.*)`)

// call asks a node. Its message expires with the request timeout, so a relay cannot deliver it after that.
func call[T any](ctx context.Context, c *Client, at Address, command string, payload any) (T, error) {
	rmb, err := c.connect(ctx)
	if err != nil {
		return *new(T), err
	}
	reply, err := bounded(ctx, func() (reply T, err error) {
		ctx, cancel := context.WithTimeout(ctx, task.TimingOf(ctx).Request)
		defer cancel()
		err = rmb.CallWithTags(ctx, at.NodeTwin, command, payload, &reply, []peer.Tag{peer.TagFailFast})
		return reply, err
	})
	if err == nil {
		return reply, nil
	}
	task.Hear(ctx, err.Error())
	m := remoteError.FindStringSubmatch(err.Error())
	// The library reports these two failures of its own as if they were the node's.
	if m != nil && !strings.Contains(m[1], "expired envelope") && !strings.Contains(m[1], "message signature verification") {
		return reply, verdictOfNode(m[1])
	}
	return reply, fmt.Errorf("node %d did not answer %s: %w", at.Node, command, err)
}

// ask is call for a command that reads a deployment.
func ask[T any](ctx context.Context, c *Client, at Address, command string) (T, error) {
	reply, err := call[T](ctx, c, at, command, struct {
		Contract uint64 `json:"contract_id"`
	}{at.Contract})
	said, _ := errors.AsType[verdictOfNode](err)
	switch {
	case strings.Contains(string(said), "deployment not found"), strings.Contains(string(said), "deployment does not exist"):
		return reply, api.Errorf(api.ContractInactive, "node %d has no deployment for contract %d; the contract may have been cancelled", at.Node, at.Contract)
	case err != nil && !task.IsFinal(err):
		return reply, task.Again(err)
	default:
		return reply, err
	}
}

func hideSecrets(ctx context.Context, workloads []workload) {
	var secrets []string
	for _, w := range workloads {
		w.Data.mask("", func(values ...string) { secrets = append(secrets, values...) })
		task.Hear(ctx, w.Result.Message)
	}
	task.Hide(ctx, secrets...)
}

func (c *Client) get(ctx context.Context, at Address) (deployment, error) {
	d, err := ask[deployment](ctx, c, at, "zos.deployment.get")
	hideSecrets(ctx, d.Workloads)
	d.sortWorkloads()
	return d, err
}

func (c *Client) changes(ctx context.Context, at Address) ([]workload, error) {
	log, err := ask[[]workload](ctx, c, at, "zos.deployment.changes")
	hideSecrets(ctx, log)
	return log, err
}

// release is "" for a node that answers but does not tell.
func (c *Client) release(ctx context.Context, at Address) (Release, error) {
	version, err := call[value](ctx, c, at, "zos.system.version", struct{}{})
	if _, refused := errors.AsType[verdictOfNode](err); err != nil && !refused {
		return "", err
	}
	return parseRelease(version.at("zos").text()), nil
}

// locate reads a contract of the user's, and finds its node.
func (c *Client) locate(ctx context.Context, id uint64) (Address, contract, error) {
	twin, err := c.twin(ctx)
	if err != nil {
		return Address{}, contract{}, err
	}
	terms, err := c.contract(ctx, id)
	if err != nil {
		return Address{}, terms, err
	}
	if terms.twin != uint32(twin.ID) {
		return Address{}, terms, api.Errorf(api.PermissionDenied, "contract %d belongs to twin %d, and this mnemonic is twin %d's", id, terms.twin, twin.ID)
	}
	missing := api.Errorf(api.NotFound, "the chain no longer has node %d", terms.node)
	node, err := readChain(ctx, c, missing, func(chain *substrate.Substrate) (*substrate.Node, error) { return chain.GetNode(terms.node) })
	if err != nil {
		return Address{}, terms, err
	}
	return Address{Contract: id, Node: terms.node, NodeTwin: uint32(node.TwinID)}, terms, nil
}
