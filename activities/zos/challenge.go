package zos

import (
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	substrate "github.com/threefoldtech/tfchain/clients/tfchain-client-go"
	"golang.org/x/mod/semver"
)

// Release is a node's ZOS version, such as 3.14.11, or "" if it cannot be told.
type Release string

func parseRelease(said string) Release {
	// An untagged build says 0.0.0, which is not an old one.
	if v := semver.Canonical("v" + strings.TrimPrefix(said, "v")); v != "" && !strings.HasPrefix(v, "v0.0.0") {
		return Release(v[1:])
	}
	return ""
}

// before compares with a version of ZOS 3. A 0.x is ZOS light, which counts by itself and has the current engine.
func (r Release) before(version string) bool {
	return r != "" && !strings.HasPrefix(string(r), "0.") && semver.Compare(semver.MajorMinor("v"+string(r)), "v"+version) < 0
}

// logsNoOps reports whether the node is known to store and log an edit that needs no action.
func (r Release) logsNoOps() bool { return r != "" && !r.before("3.10") }

// challenge is the text whose MD5 is signed, and kept in the contract.
type challenge struct {
	strings.Builder
	node Release
}

func (d deployment) challenge(node Release) string {
	c := &challenge{node: node}
	fmt.Fprintf(&c.Builder, "%d%d%s%s%d", d.Version, d.TwinID, d.Metadata, d.Description, d.Expiration)
	for _, w := range d.Workloads {
		fmt.Fprintf(&c.Builder, "%d%s%s%s%s", w.Version, w.Name, w.Type, w.Metadata, w.Description)
		c.data(w.Type, w.Data)
	}
	for _, request := range d.Requirement.Requests {
		fmt.Fprintf(&c.Builder, "%d%t%d", request.TwinID, request.Required, request.Weight)
	}
	fmt.Fprintf(&c.Builder, "%d%s", d.Requirement.WeightRequired, d.Requirement.Style)
	return c.String()
}

// hash is the challenge's MD5 in hex, as the contract holds it.
func (d deployment) hash(node Release) string {
	sum := md5.Sum([]byte(d.challenge(node)))
	return hex.EncodeToString(sum[:])
}

// texts writes the strings at some paths, and each item of those that are lists.
func (c *challenge) texts(v value, paths ...string) {
	for _, path := range paths {
		c.WriteString(v.at(path).text())
		for _, item := range v.at(path).items() {
			c.WriteString(item.text())
		}
	}
}

func (c *challenge) numbers(v value, paths ...string) {
	for _, path := range paths {
		fmt.Fprint(&c.Builder, v.at(path).number())
	}
}

func (c *challenge) flags(v value, paths ...string) {
	for _, path := range paths {
		fmt.Fprint(&c.Builder, v.at(path).flag())
	}
}

func (c *challenge) hex(v value) { c.WriteString(strings.ToLower(v.text())) }

// cidrs keeps host bits, and writes what a node writes for none.
func (c *challenge) cidrs(all ...value) {
	for _, v := range all {
		if prefix, err := netip.ParsePrefix(v.text()); err == nil {
			c.WriteString(prefix.String())
		} else {
			c.WriteString("<nil>")
		}
	}
}

func (c *challenge) data(kind string, v value) {
	switch kind {
	case "zmount", "volume":
		c.numbers(v, "size")
	case "zdb":
		c.numbers(v, "size")
		c.texts(v, "mode", "password")
		c.flags(v, "public")
	case "ip":
		c.flags(v, "v4", "v6")
	case "ipv4":
	case "network", "network-light":
		c.network(v, kind == "network" || !c.node.before("3.14"))
	case "zmachine", "zmachine-light":
		c.machine(v, kind == "zmachine")
	case "zlogs":
		c.texts(v, "zmachine", "output")
	case "gateway-name-proxy", "gateway-fqdn-proxy":
		c.texts(v, strings.Split(kind, "-")[1])
		c.flags(v, "tls_passthrough")
		c.texts(v, "backends", "network")
	case "qsfs":
		c.qsfs(v)
	default:
		// The best guess for a newer type. If it is wrong, the node rejects the signature and queues nothing.
		v.leaves(nil, func(_ []string, leaf value) { c.WriteString(leaf.plain()) })
	}
}

func (c *challenge) network(v value, wireguard bool) {
	if !wireguard {
		c.cidrs(v.at("subnet"))
	} else {
		c.cidrs(v.at("ip_range"), v.at("subnet"))
		c.texts(v, "wireguard_private_key")
		c.numbers(v, "wireguard_listen_port")
		for _, peer := range v.at("peers").items() {
			c.texts(peer, "wireguard_public_key", "endpoint")
			c.cidrs(peer.at("subnet"))
			c.cidrs(peer.at("allowed_ips").items()...)
		}
	}
	if !c.node.before("3.10") {
		c.hex(v.at("mycelium.hex_key"))
		c.texts(v, "mycelium.peers")
	}
}

func (c *challenge) machine(v value, full bool) {
	if c.texts(v, "flist"); full {
		c.texts(v, "network.public_ip")
		c.flags(v, "network.planetary")
	}
	for _, nic := range v.at("network.interfaces").items() {
		c.texts(nic, "network")
		if ip, err := netip.ParseAddr(nic.at("ip").text()); err == nil {
			c.WriteString(ip.Unmap().String())
		} else {
			c.WriteString("<nil>")
		}
	}
	if !c.node.before("3.10") {
		c.texts(v, "network.mycelium.network")
		c.hex(v.at("network.mycelium.hex_seed"))
	}
	c.numbers(v, "size", "compute_capacity.cpu", "compute_capacity.memory")
	for _, mount := range v.at("mounts").items() {
		c.texts(mount, "name", "mountpoint")
	}
	c.texts(v, "entrypoint")
	for _, variable := range slices.SortedFunc(slices.Values(v.at("env").members()), func(a, b member) int { return cmp.Compare(a.key, b.key) }) {
		c.WriteString(variable.key + "=" + variable.text())
	}
	c.texts(v, "gpu")
}

func (c *challenge) qsfs(v value) {
	encryption := func(v value) {
		c.texts(v, "encryption.algorithm")
		c.hex(v.at("encryption.key"))
	}
	backends := func(v value) {
		for _, backend := range v.at("backends").items() {
			c.texts(backend, "address", "namespace", "password")
		}
	}
	config := v.at("config")
	c.numbers(v, "cache")
	c.numbers(config, "minimal_shards", "expected_shards", "redundant_groups", "redundant_nodes", "max_zdb_data_dir_size")
	encryption(config)
	c.texts(config, "meta.type", "meta.config.prefix")
	encryption(config.at("meta.config"))
	backends(config.at("meta.config"))
	for _, group := range config.at("groups").items() {
		backends(group)
	}
	c.texts(config, "compression.algorithm")
}

// signedMessage is what a signature covers for a hash.
func (r requirement) signedMessage(hash string) []byte {
	if r.Style == "polka-wallet" {
		return []byte("<Bytes>" + hash + "</Bytes>")
	}
	raw, _ := hex.DecodeString(hash)
	return raw
}

func (d *deployment) sign(identity substrate.Identity, hash string) error {
	signed, err := identity.Sign(d.Requirement.signedMessage(hash))
	d.Requirement.Signatures = []signature{{TwinID: d.TwinID, Hex: hex.EncodeToString(signed), Type: identity.Type()}}
	return err
}

// signedFor reports whether the deployment carries this identity's signature of a hash.
// That tells which request a node accepted, although sr25519 signs differently each time.
func (d deployment) signedFor(identity substrate.Identity, hash string) bool {
	keys, err := identity.KeyPair()
	return err == nil && slices.ContainsFunc(d.Requirement.Signatures, func(s signature) bool {
		raw, _ := hex.DecodeString(s.Hex)
		return len(raw) == 64 && keys.Verify(d.Requirement.signedMessage(hash), raw)
	})
}
