package zos

import (
	"bytes"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/centrifuge/go-substrate-rpc-client/v4/scale"
	"github.com/centrifuge/go-substrate-rpc-client/v4/types"
	"github.com/centrifuge/go-substrate-rpc-client/v4/types/codec"
	substrate "github.com/threefoldtech/tfchain/clients/tfchain-client-go"
	"golang.org/x/crypto/blake2b"
)

// chain is the part of TFChain's state that deployments need.
type chain struct {
	metadata *types.Metadata
	// genesis tells this chain from any other. Every block has its hash.
	genesis types.Hash

	mu        sync.Mutex
	twins     map[uint32]*substrate.Twin
	nodes     map[uint32]*substrate.Node
	contracts map[uint64]*substrate.Contract
}

// gridPallet is the index of TfgridModule. It and SmartContractModule have one call each.
const gridPallet = 2

func newChain() *chain {
	entry := func(name string, isMap bool) types.StorageEntryMetadataV14 {
		return types.StorageEntryMetadataV14{
			Name: types.Text(name), Modifier: types.StorageFunctionModifierV0{IsOptional: true},
			Type: types.StorageEntryTypeV14{IsPlainType: !isMap, IsMap: isMap, AsMap: types.MapTypeV14{Hashers: []types.StorageHasherV10{{IsBlake2_128Concat: true}}}},
		}
	}
	var described types.MetadataV14
	pallet := func(name, call string, entries ...types.StorageEntryMetadataV14) {
		id := types.NewSi1LookupTypeIDFromUInt(uint64(len(described.Pallets)))
		described.Lookup.Types = append(described.Lookup.Types, types.PortableTypeV14{ID: id, Type: types.Si1Type{
			Def: types.Si1TypeDef{IsVariant: true, Variant: types.Si1TypeDefVariant{Variants: []types.Si1Variant{{Name: types.Text(call)}}}},
		}})
		described.Pallets = append(described.Pallets, types.PalletMetadataV14{
			Name: types.Text(name), Index: types.U8(len(described.Pallets)), HasCalls: call != "", Calls: types.FunctionMetadataV14{Type: id},
			HasStorage: true, Storage: types.StorageMetadataV14{Prefix: types.Text(name), Items: entries},
		})
	}
	pallet("System", "", entry("Account", true), entry("Events", false))
	pallet("Timestamp", "", entry("Now", false))
	pallet("TfgridModule", "update_twin", entry("TwinIdByAccountID", true), entry("Twins", true), entry("Nodes", true))
	pallet("SmartContractModule", "update_node_contract", entry("Contracts", true))
	return &chain{
		genesis:  blake2b.Sum256([]byte(rand.Text())),
		metadata: &types.Metadata{MagicNumber: types.MagicNumber, Version: 14, AsMetadataV14: described},
		twins:    map[uint32]*substrate.Twin{}, nodes: map[uint32]*substrate.Node{}, contracts: map[uint64]*substrate.Contract{},
	}
}

func (c *chain) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

func (c *chain) keyOf(twin uint32) []byte {
	defer c.lock()()
	if t := c.twins[twin]; t != nil {
		return t.Account.PublicKey()
	}
	return nil
}

func (c *chain) hashOf(contract uint64) string {
	defer c.lock()()
	if found := c.contracts[contract]; found != nil {
		return found.ContractType.NodeContract.DeploymentHash.String()
	}
	return ""
}

// storage returns the SCALE value under a key, or nil.
func (c *chain) storage(key []byte) []byte {
	defer c.lock()()
	var found []byte
	offer := func(value any, pallet, item string, argument ...any) {
		var encoded [][]byte
		for _, a := range argument {
			encoded = append(encoded, mustEncode(a))
		}
		if candidate, err := types.CreateStorageKey(c.metadata, pallet, item, encoded...); err == nil && bytes.Equal(candidate, key) {
			found = mustEncode(value)
		}
	}
	offer(uint64(time.Now().UnixMilli()), "Timestamp", "Now")
	offer(byte(0), "System", "Events")
	for id, twin := range c.twins {
		offer(*twin, "TfgridModule", "Twins", id)
		offer(id, "TfgridModule", "TwinIdByAccountID", [32]byte(twin.Account))
		offer([80]byte{}, "System", "Account", [32]byte(twin.Account))
	}
	for id, node := range c.nodes {
		offer(*node, "TfgridModule", "Nodes", id)
	}
	for id, contract := range c.contracts {
		offer(*contract, "SmartContractModule", "Contracts", id)
	}
	return found
}

func mustEncode(value any) []byte {
	encoded, err := codec.Encode(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

const runtimeVersion = 1

// signer returns the twin that signed an extrinsic, or nil.
func (c *chain) signer(extrinsic types.Extrinsic) *substrate.Twin {
	signed := extrinsic.Signature
	payload := mustEncode(types.ExtrinsicPayloadV4{
		ExtrinsicPayloadV3: types.ExtrinsicPayloadV3{
			Method: mustEncode(extrinsic.Method), Era: signed.Era, Nonce: signed.Nonce, Tip: signed.Tip, SpecVersion: runtimeVersion,
			GenesisHash: c.genesis, BlockHash: c.genesis,
		},
		TransactionVersion: runtimeVersion,
	})
	if len(payload) > 256 {
		digest := blake2b.Sum256(payload)
		payload = digest[:]
	}
	signature := signed.Signature.AsEd25519
	if signed.Signature.IsSr25519 {
		signature = signed.Signature.AsSr25519
	}
	for _, twin := range c.twins {
		if key := twin.Account.PublicKey(); bytes.Equal(key, signed.Signer.AsID[:]) && verifies(signed.Signature.IsSr25519, key, payload, signature[:]) {
			return twin
		}
	}
	return nil
}

// apply carries out a call. There is no compare-and-swap: a contract's hash is simply overwritten.
func (c *chain) apply(extrinsic types.Extrinsic) error {
	defer c.lock()()
	twin := c.signer(extrinsic)
	if twin == nil {
		return errors.New("BadProof")
	}
	arguments := scale.NewDecoder(bytes.NewReader(extrinsic.Method.Args))
	if extrinsic.Method.CallIndex.SectionIndex == gridPallet {
		return errors.Join(arguments.Decode(&twin.Relay), arguments.Decode(&twin.Pk))
	}
	var call struct {
		ID   uint64
		Hash substrate.HexHash
		Data string
	}
	if err := arguments.Decode(&call); err != nil {
		return err
	}
	switch contract := c.contracts[call.ID]; {
	case contract == nil:
		return errors.New("ContractNotExists")
	case contract.TwinID != twin.ID:
		return errors.New("TwinNotAuthorizedToUpdateContract")
	case contract.State.IsGracePeriod:
		return errors.New("CannotUpdateContractInGraceState")
	default:
		contract.ContractType.NodeContract.DeploymentHash, contract.ContractType.NodeContract.DeploymentData = call.Hash, call.Data
		return nil
	}
}
