package api

// WorkloadType is the type of a ZOS workload.
type WorkloadType string

// Values lists the types that can be added.
func (WorkloadType) Values() []string {
	return []string{
		"zmount", "volume", "zdb", "qsfs", "network", "network-light", "ip", "ipv4",
		"zmachine", "zmachine-light", "zlogs", "gateway-name-proxy", "gateway-fqdn-proxy",
	}
}

// WorkloadData holds the fields of every workload type, under ZOS's names. Each type takes some of them.
type WorkloadData struct {
	Size     Size    `json:"size,omitempty"`
	Mode     string  `json:"mode,omitempty"`
	Password *Secret `json:"password,omitempty" jsonschema:"An empty text takes a zdb's password away."`
	Public   *bool   `json:"public,omitempty"`

	V4 *bool `json:"v4,omitempty"`
	V6 *bool `json:"v6,omitempty"`

	IPRange             string           `json:"ip_range,omitempty"`
	Subnet              string           `json:"subnet,omitempty"`
	WireGuardPrivateKey Secret           `json:"wireguard_private_key,omitzero"`
	WireGuardListenPort *uint16          `json:"wireguard_listen_port,omitempty"`
	Peers               []NetworkPeer    `json:"peers,omitzero"`
	Mycelium            *NetworkMycelium `json:"mycelium,omitempty"`

	FList           string             `json:"flist,omitempty"`
	PrivateFList    Secret             `json:"private_flist,omitzero" jsonschema:"In place of flist, for a URL that holds a password or a token."`
	Network         *WorkloadNetwork   `json:"network,omitempty" jsonschema:"A VM's network settings, or the name of a gateway's network."`
	ComputeCapacity *ComputeCapacity   `json:"compute_capacity,omitempty"`
	Mounts          []DiskMount        `json:"mounts,omitzero"`
	Entrypoint      *string            `json:"entrypoint,omitempty" jsonschema:"An empty text takes it away."`
	Env             map[string]*Secret `json:"env,omitempty" jsonschema:"Every value is a secret."`
	CoreX           *bool              `json:"corex,omitempty"`
	GPU             []string           `json:"gpu,omitzero"`

	ZMachine string `json:"zmachine,omitempty"`
	Output   Secret `json:"output,omitzero" jsonschema:"Where zlogs sends a VM's log. A secret, since the URL may hold a password."`

	Name           string   `json:"name,omitempty"`
	FQDN           string   `json:"fqdn,omitempty"`
	TLSPassthrough *bool    `json:"tls_passthrough,omitempty"`
	Backends       []string `json:"backends,omitzero"`

	Cache  Size        `json:"cache,omitempty"`
	Config *QSFSConfig `json:"config,omitempty"`
}

// NetworkPeer is a WireGuard peer of a network.
type NetworkPeer struct {
	Subnet             string   `json:"subnet"`
	WireGuardPublicKey string   `json:"wireguard_public_key"`
	AllowedIPs         []string `json:"allowed_ips"`
	Endpoint           string   `json:"endpoint,omitempty"`
}

// NetworkMycelium joins a network to Mycelium.
type NetworkMycelium struct {
	HexKey Secret `json:"hex_key,omitzero"`
}

// WorkloadNetwork is a VM's network settings. For a gateway it is written as just the name of a network.
type WorkloadNetwork struct {
	Name       string        `json:"name,omitempty"`
	PublicIP   *string       `json:"public_ip,omitempty" jsonschema:"An empty text takes it away."`
	Planetary  *bool         `json:"planetary,omitempty"`
	Mycelium   *VMMycelium   `json:"mycelium,omitempty"`
	Interfaces []VMInterface `json:"interfaces,omitzero"`
}

// SetShorthand takes the name.
func (n *WorkloadNetwork) SetShorthand(name string) error {
	n.Name = name
	return nil
}

// VMMycelium gives a VM a Mycelium address.
type VMMycelium struct {
	Network string `json:"network"`
	HexSeed Secret `json:"hex_seed,omitzero"`
}

// VMInterface puts a VM on a network.
type VMInterface struct {
	Network string `json:"network"`
	IP      IP     `json:"ip,omitempty"`
}

// ComputeCapacity is a VM's size.
type ComputeCapacity struct {
	CPU    uint8 `json:"cpu,omitempty" nonzero:"write 1 or more"`
	Memory Size  `json:"memory,omitempty"`
}

// DiskMount mounts a disk, volume or qsfs of the deployment in a VM.
type DiskMount struct {
	Name       string `json:"name"`
	Mountpoint string `json:"mountpoint"`
}

// QSFSConfig is the configuration of a quantum-safe filesystem.
type QSFSConfig struct {
	MinimalShards     uint32           `json:"minimal_shards,omitempty" nonzero:"write 1 or more"`
	ExpectedShards    uint32           `json:"expected_shards,omitempty" nonzero:"write 1 or more"`
	RedundantGroups   *uint32          `json:"redundant_groups,omitempty"`
	RedundantNodes    *uint32          `json:"redundant_nodes,omitempty"`
	MaxZDBDataDirSize uint32           `json:"max_zdb_data_dir_size,omitempty" nonzero:"write 1 or more"`
	Encryption        *QSFSEncryption  `json:"encryption,omitempty"`
	Meta              *QSFSMeta        `json:"meta,omitempty"`
	Groups            []QSFSGroup      `json:"groups,omitzero"`
	Compression       *QSFSCompression `json:"compression,omitempty"`
}

// QSFSEncryption is an algorithm and its key, in hex.
type QSFSEncryption struct {
	Algorithm string `json:"algorithm,omitempty"`
	Key       Secret `json:"key,omitzero"`
}

// QSFSMeta says where a qsfs keeps its metadata.
type QSFSMeta struct {
	Type   string          `json:"type,omitempty"`
	Config *QSFSMetaConfig `json:"config,omitempty"`
}

// QSFSMetaConfig is the store of a qsfs's metadata.
type QSFSMetaConfig struct {
	Prefix     string          `json:"prefix,omitempty"`
	Encryption *QSFSEncryption `json:"encryption,omitempty"`
	Backends   []QSFSBackend   `json:"backends,omitzero"`
}

// QSFSGroup is a group of backends.
type QSFSGroup struct {
	Backends []QSFSBackend `json:"backends"`
}

// QSFSBackend is a zdb namespace.
type QSFSBackend struct {
	Address   string `json:"address"`
	Namespace string `json:"namespace"`
	Password  Secret `json:"password,omitzero"`
}

// QSFSCompression names a compression algorithm.
type QSFSCompression struct {
	Algorithm string `json:"algorithm,omitempty"`
}
