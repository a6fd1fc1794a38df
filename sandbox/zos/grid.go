// Package zos simulates the ThreeFold grid: a relay, a chain, and a node of
// each generation, which the real RMB and chain clients talk to. The nodes
// copy the provision engine, faults included: they check the contract only when
// a job starts, and a legacy one says nothing of an update that needs no action.
package zos

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/centrifuge/go-substrate-rpc-client/v4/types"
	"github.com/decred/dcrd/dcrec/secp256k1/v4"
	"github.com/rs/zerolog"
	substrate "github.com/threefoldtech/tfchain/clients/tfchain-client-go"

	"github.com/slipway-dev/slipway/sandbox/wire"
)

const (
	system = "zos"
	// UserTwin owns every deployment that is seeded.
	UserTwin = 7
	// relayHost is what a twin's record says of a relay on loopback.
	relayHost = "127.0.0.1"
)

// Options configure a Grid.
type Options struct {
	// Phase is how long a job waits in a node's queue.
	Phase time.Duration
	// Tap may be nil.
	Tap *wire.Tap
	// Ed25519 gives the user's twin that type of key, in place of sr25519.
	Ed25519 bool
}

// Grid is a chain, a relay and three nodes. It is safe for concurrent use.
type Grid struct {
	// Current runs ZOS 3.14, and Legacy 3.9. Light has Current's engine, under ZOS light's own version numbers.
	Current, Legacy, Light *Node

	chain *chain
	tap   *wire.Tap
	user  substrate.Identity
	seeds map[uint32]string
	// peers holds the inbox of everyone on the relay, by address.
	peers sync.Map
	ctx   context.Context
	stop  context.CancelFunc
}

func nodeTwin(node uint32) uint32 { return node + 10 }

// New makes a grid with no deployments.
func New(o Options) *Grid {
	zerolog.SetGlobalLevel(zerolog.Disabled)
	g := &Grid{chain: newChain(), tap: o.Tap, seeds: map[uint32]string{}}
	g.ctx, g.stop = context.WithCancel(context.Background())
	g.user = g.addTwin(UserTwin, o.Ed25519)
	node := func(id uint32, version string, legacy bool) *Node {
		g.addTwin(nodeTwin(id), true)
		g.chain.nodes[id] = &substrate.Node{ID: types.U32(id), TwinID: types.U32(nodeTwin(id)), Certification: substrate.NodeCertification{IsDiy: true}}
		return &Node{chain: g.chain, id: id, version: version, legacy: legacy, phase: cmp.Or(o.Phase, time.Second), deployments: map[uint64]*stored{}, failures: map[string]string{}}
	}
	g.Current, g.Legacy, g.Light = node(1, "3.14.11", false), node(2, "3.9.0", true), node(3, "0.3.18", false)
	return g
}

// nodes are in the order of their IDs, from 1.
func (g *Grid) nodes() []*Node { return []*Node{g.Current, g.Legacy, g.Light} }

func must[T any](value T, err error) T {
	if err != nil {
		panic("zos: " + err.Error())
	}
	return value
}

func (g *Grid) addTwin(id uint32, ed25519 bool) substrate.Identity {
	seed := make([]byte, 32)
	must(rand.Read(seed))
	g.seeds[id] = "0x" + hex.EncodeToString(seed)
	newIdentity := substrate.NewIdentityFromSr25519Phrase
	if ed25519 {
		newIdentity = substrate.NewIdentityFromEd25519Phrase
	}
	identity := must(newIdentity(g.seeds[id]))
	g.chain.twins[id] = &substrate.Twin{
		ID: types.U32(id), Account: substrate.AccountID(identity.PublicKey()), Relay: substrate.OptionRelay{HasValue: true, AsValue: relayHost},
		Pk: types.NewOptionBytes(secp256k1.PrivKeyFromBytes(must(identity.KeyPair()).Seed()).PubKey().SerializeCompressed()),
	}
	return identity
}

// Mnemonic is the secret of the user's twin.
func (g *Grid) Mnemonic() string { return g.seeds[UserTwin] }

// Close disconnects everyone, and stops the nodes' queues.
func (g *Grid) Close() {
	g.stop()
	for _, n := range g.nodes() {
		unlock := n.lock()
		n.closed = true
		unlock()
	}
}

func (g *Grid) afterClose(f func()) (cancel func() bool) { return context.AfterFunc(g.ctx, f) }

// NewWorkload makes a workload to seed, from its data as JSON.
func NewWorkload(name, kind, data string) Workload {
	return Workload{Name: name, Type: kind, Data: json.RawMessage(data)}
}

// Disk is a zmount of that many GiB.
func Disk(name string, gib int64) Workload {
	return NewWorkload(name, "zmount", fmt.Sprintf(`{"size":%d}`, gib<<30))
}

// VMPassword is in the environment of every VM, as a secret that must not get out.
const VMPassword = "sandbox-vm-secret"

// VM is a small zmachine that mounts a disk.
func VM(name, disk string) Workload {
	return NewWorkload(name, "zmachine", fmt.Sprintf(`{"flist":"https://hub.example/vm.flist","network":{"public_ip":"","planetary":false,`+
		`"interfaces":[{"network":"net1","ip":"10.1.2.2"}]},"size":0,"compute_capacity":{"cpu":1,"memory":1073741824},`+
		`"mounts":[{"name":%q,"mountpoint":"/data"}],"entrypoint":"","env":{"PASSWORD":%q},"corex":false}`, disk, VMPassword))
}

// Seed creates a contract and its deployment, already running. It panics if the node refuses.
func (g *Grid) Seed(n *Node, contract uint64, workloads ...Workload) {
	d := Deployment{TwinID: UserTwin, ContractID: contract, Workloads: workloads, Requirement: Requirement{
		Requests: []SignatureRequest{{TwinID: UserTwin, Weight: 1}}, WeightRequired: 1,
	}}
	unlock := g.chain.lock()
	g.chain.contracts[contract] = &substrate.Contract{
		State: substrate.ContractState{IsCreated: true}, ContractID: types.U64(contract), TwinID: UserTwin,
		ContractType: substrate.ContractType{IsNodeContract: true, NodeContract: substrate.NodeContract{Node: types.U32(n.id)}},
	}
	unlock()
	must(0, n.deploy(UserTwin, g.sign(n, d)))
	n.Release()
}

// sign signs a deployment and puts its hash in the contract, as a client does.
func (g *Grid) sign(n *Node, d Deployment) Deployment {
	hash := d.hash(n.legacy)
	g.SetHash(d.ContractID, hex.EncodeToString(hash))
	d.Requirement.Signatures = []Signature{{TwinID: UserTwin, Signature: hex.EncodeToString(must(g.user.Sign(hash))), Type: g.user.Type()}}
	return d
}

// UpdateByHand has another client of the user's send an update. edit gets the deployment at its next version.
func (g *Grid) UpdateByHand(contract uint64, edit func(*Deployment)) error {
	n := g.NodeOf(contract)
	d, err := n.Get(contract)
	if err != nil {
		return err
	}
	d.Version++
	edit(&d)
	return n.update(UserTwin, g.sign(n, d))
}

// NodeOf returns the node that a contract is for, or nil.
func (g *Grid) NodeOf(contract uint64) *Node {
	defer g.chain.lock()()
	if found := g.chain.contracts[contract]; found != nil {
		return g.nodes()[found.ContractType.NodeContract.Node-1]
	}
	return nil
}

// Hash is the deployment hash in a contract.
func (g *Grid) Hash(contract uint64) string { return g.chain.hashOf(contract) }

// SetHash overwrites the deployment hash in a contract.
func (g *Grid) SetHash(contract uint64, hash string) {
	defer g.chain.lock()()
	g.chain.contracts[contract].ContractType.NodeContract.DeploymentHash = substrate.NewHexHash(hash)
}

// SetUnpaid puts a contract in its grace period, which pauses its workloads, or takes it out again.
func (g *Grid) SetUnpaid(contract uint64, unpaid bool) {
	g.NodeOf(contract).pause(contract, unpaid)
	defer g.chain.lock()()
	g.chain.contracts[contract].State = substrate.ContractState{IsCreated: !unpaid, IsGracePeriod: unpaid}
}

// CancelContract destroys a deployment, with its whole log.
func (g *Grid) CancelContract(contract uint64) {
	n := g.NodeOf(contract)
	unlock := n.lock()
	delete(n.deployments, contract)
	unlock()
	defer g.chain.lock()()
	delete(g.chain.contracts, contract)
}

// TwinRelay is the relay in the user's twin.
func (g *Grid) TwinRelay() string {
	defer g.chain.lock()()
	return g.chain.twins[UserTwin].Relay.AsValue
}

// SetTwinRelay has another of the user's programs name its relay in the twin.
func (g *Grid) SetTwinRelay(host string) {
	defer g.chain.lock()()
	g.chain.twins[UserTwin].Relay.AsValue = host
}
