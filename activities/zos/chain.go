package zos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/decred/dcrd/dcrec/secp256k1/v4"
	substrate "github.com/threefoldtech/tfchain/clients/tfchain-client-go"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// Site reads the hash of the chain's first block, which is the same at each of its addresses.
var Site = task.Read(Tasks, "ZOSNameSite", "Ask the chain for its first block", func(c *Client, ctx context.Context, _ task.None) (string, error) {
	return readChain(ctx, c, api.Errorf(api.NotFound, "the chain has no first block"), func(chain *substrate.Substrate) (string, error) {
		conn, _, err := chain.GetClient()
		if err != nil {
			return "", err
		}
		genesis, err := conn.RPC.Chain.GetBlockHash(0)
		return genesis.Hex()[2:18], err
	})
})

// onChain makes a call on the shared chain connection, and drops that connection if the call fails.
func onChain[T any](ctx context.Context, c *Client, call func(*substrate.Substrate) (T, error)) (T, error) {
	c.mu.Lock()
	conn := c.chainConn
	c.mu.Unlock()
	if conn == nil {
		var err error
		if conn, err = bounded(ctx, substrate.NewManager(c.chain.String()).Substrate); err != nil {
			return *new(T), task.Outage(task.Again(fmt.Errorf("the chain at %s does not answer: %w", c.chain, err)))
		}
		c.mu.Lock()
		if c.chainConn != nil {
			go conn.Close()
			conn = c.chainConn
		}
		c.chainConn = conn
		c.mu.Unlock()
	}
	value, err := bounded(ctx, func() (T, error) { return call(conn) })
	if err != nil && !errors.Is(err, substrate.ErrNotFound) {
		c.dropChain(conn)
	}
	return value, err
}

// dropChain closes the shared connection if it is still this one; nil means whichever it is.
func (c *Client) dropChain(conn *substrate.Substrate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.chainConn != nil && (conn == nil || conn == c.chainConn) {
		go c.chainConn.Close()
		c.chainConn = nil
	}
}

// readChain is onChain for a read. missing is the error for a record that is not there.
func readChain[T any](ctx context.Context, c *Client, missing *api.Error, call func(*substrate.Substrate) (T, error)) (T, error) {
	value, err := onChain(ctx, c, call)
	switch {
	case errors.Is(err, substrate.ErrNotFound):
		return value, missing
	case err != nil:
		return value, task.Again(fmt.Errorf("read the chain: %w", err))
	default:
		return value, nil
	}
}

// writeChain is onChain for an extrinsic.
func writeChain[T any](ctx context.Context, c *Client, call func(*substrate.Substrate) (T, error)) error {
	_, err := onChain(ctx, c, call)
	if err == nil {
		return nil
	}
	for _, refusal := range []string{"ContractNotExists", "TwinNotAuthorized", "GraceState", "Inability to pay"} {
		if strings.Contains(err.Error(), refusal) {
			return api.Errorf(api.RequestRejected, "the chain refused: %v", err)
		}
	}
	return task.Unsure(fmt.Errorf("write to the chain: %w", err))
}

// twin returns the record of the user's twin.
func (c *Client) twin(ctx context.Context) (*substrate.Twin, error) {
	identity, _, err := c.identity(ctx)
	if err != nil {
		return nil, err
	}
	missing := api.Errorf(api.PermissionDenied, "this chain has no twin for the mnemonic's %s key", c.keyType).WithHint("check NETWORK and KEY_TYPE")
	return readChain(ctx, c, missing, func(chain *substrate.Substrate) (*substrate.Twin, error) {
		id, err := chain.GetTwinByPubKey(identity.PublicKey())
		if err != nil {
			return nil, err
		}
		return chain.GetTwin(id)
	})
}

// TwinChange is how the user's twin differs from what an RMB peer of slipway's would make it.
type TwinChange struct {
	TwinID             uint32
	OldRelay, NewRelay string
	NewKey             bool

	key []byte
}

// Needed reports whether anything differs.
func (t TwinChange) Needed() bool { return t.OldRelay != t.NewRelay || t.NewKey }

func (t TwinChange) String() string {
	if t.OldRelay == t.NewRelay {
		return fmt.Sprintf("twin %d has another encryption key than the one that its mnemonic gives", t.TwinID)
	}
	return fmt.Sprintf("twin %d names relay %q, not %q", t.TwinID, t.OldRelay, t.NewRelay)
}

// CompareTwin reads the twin. It changes nothing.
func (c *Client) CompareTwin(ctx context.Context) (TwinChange, error) {
	twin, err := c.twin(ctx)
	if err != nil {
		return TwinChange{}, err
	}
	identity, _, err := c.identity(ctx)
	if err != nil {
		return TwinChange{}, err
	}
	keys, err := identity.KeyPair()
	if err != nil {
		return TwinChange{}, err
	}
	key := secp256k1.PrivKeyFromBytes(keys.Seed()).PubKey().SerializeCompressed()
	_, stored := twin.Pk.Unwrap()
	return TwinChange{TwinID: uint32(twin.ID), OldRelay: twin.Relay.AsValue, NewRelay: c.relay.Hostname(), NewKey: !bytes.Equal(stored, key), key: key}, nil
}

// UpdateTwin rewrites the twin on the chain. Only the user's express consent leads here.
func (c *Client) UpdateTwin(ctx context.Context, change TwinChange) error {
	identity, _, err := c.identity(ctx)
	if err != nil {
		return err
	}
	return writeChain(ctx, c, func(chain *substrate.Substrate) (uint32, error) {
		return chain.UpdateTwin(identity, change.NewRelay, change.key)
	})
}

// Stamp is the part of a contract that an update rewrites. The chain is public, so it holds no secret.
type Stamp struct {
	Hash string `json:"hash"`
	Data string `json:"data,omitempty"`
}

type contract struct {
	Stamp
	twin, node, publicIPs uint32
	unpaid                bool
}

func (c *Client) contract(ctx context.Context, id uint64) (contract, error) {
	missing := api.Errorf(api.NotFound, "the chain has no contract %d; it may have been cancelled", id)
	found, err := readChain(ctx, c, missing, func(chain *substrate.Substrate) (*substrate.Contract, error) { return chain.GetContract(id) })
	switch {
	case err != nil:
		return contract{}, err
	case found.State.IsDeleted:
		return contract{}, missing
	case !found.ContractType.IsNodeContract:
		return contract{}, api.Errorf(api.NotFound, "contract %d is a name or rent contract, which has no deployment", id)
	}
	terms := found.ContractType.NodeContract
	return contract{
		Stamp: Stamp{Hash: terms.DeploymentHash.String(), Data: terms.DeploymentData},
		twin:  uint32(found.TwinID), node: uint32(terms.Node), publicIPs: uint32(terms.PublicIPsCount), unpaid: found.State.IsGracePeriod,
	}, nil
}

// stamp writes a contract, and reads it back.
func (c *Client) stamp(ctx context.Context, id uint64, wanted Stamp) error {
	identity, _, err := c.identity(ctx)
	if err != nil {
		return err
	}
	if err := writeChain(ctx, c, func(chain *substrate.Substrate) (uint64, error) {
		return chain.UpdateNodeContract(identity, id, wanted.Data, wanted.Hash)
	}); err != nil {
		return err
	}
	now, err := c.contract(ctx, id)
	if err == nil && now.Hash != wanted.Hash {
		return task.Unsure(fmt.Errorf("contract %d does not show the hash that was just written", id))
	}
	return err
}
