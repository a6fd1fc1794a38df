package zos

import (
	"bytes"
	"crypto/ed25519"
	"crypto/md5"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/ChainSafe/go-schnorrkel"
)

// Deployment is a deployment as a node takes and gives it.
type Deployment struct {
	Version     uint32      `json:"version"`
	TwinID      uint32      `json:"twin_id"`
	ContractID  uint64      `json:"contract_id"`
	Metadata    string      `json:"metadata"`
	Description string      `json:"description"`
	Expiration  int64       `json:"expiration"`
	Requirement Requirement `json:"signature_requirement"`
	Workloads   []Workload  `json:"workloads"`
}

// Requirement says who must sign a deployment, and holds their signatures.
type Requirement struct {
	Requests       []SignatureRequest `json:"requests"`
	WeightRequired uint               `json:"weight_required"`
	Signatures     []Signature        `json:"signatures"`
	Style          string             `json:"signature_style"`
}

// SignatureRequest asks a twin to sign.
type SignatureRequest struct {
	TwinID   uint32 `json:"twin_id"`
	Required bool   `json:"required"`
	Weight   uint   `json:"weight"`
}

// Signature is a twin's signature, in hex.
type Signature struct {
	TwinID    uint32 `json:"twin_id"`
	Signature string `json:"signature"`
	Type      string `json:"signature_type"`
}

// Workload is a workload, and with its result an entry of the log.
type Workload struct {
	Version     uint32          `json:"version"`
	Name        string          `json:"name"`
	Type        string          `json:"type"`
	Data        json.RawMessage `json:"data"`
	Metadata    string          `json:"metadata"`
	Description string          `json:"description"`
	Result      Result          `json:"result"`
}

// Result is what the node made of a workload.
type Result struct {
	Created int64           `json:"created"`
	State   string          `json:"state"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data"`
}

// facts are the fields of any type's data that the node acts on.
type facts struct {
	Size     uint64 `json:"size"`
	Mode     string `json:"mode"`
	Password string `json:"password"`
	Public   bool   `json:"public"`
	Mounts   []struct {
		Name string `json:"name"`
	} `json:"mounts"`
}

func (w Workload) facts() (f facts) {
	_ = json.Unmarshal(w.Data, &f)
	return f
}

// Size is a disk's size in bytes.
func (w Workload) Size() uint64 { return w.facts().Size }

// A recipe lists the hashed fields of a type. After a path, # marks a number,
// ? a boolean, / a CIDR, ^ hex, = a map, and (...) what is hashed of each item
// of a list or of an optional object.
const (
	vmTail  = "network.interfaces(network,ip) network.mycelium(network,hex_seed^) size# compute_capacity.cpu# compute_capacity.memory# mounts(name,mountpoint) entrypoint env= gpu"
	netting = "ip_range/ subnet/ wireguard_private_key wireguard_listen_port# peers(wireguard_public_key,endpoint,subnet/,allowed_ips/) mycelium(hex_key^,peers)"
	backend = "address,namespace,password"
)

var recipes = map[string]string{
	"zmount": "size#", "volume": "size#", "zdb": "size# mode password public?", "ip": "v4? v6?", "ipv4": "",
	"network": netting, "network-light": netting,
	"zmachine": "flist network.public_ip network.planetary? " + vmTail, "zmachine-light": "flist " + vmTail,
	"zlogs":              "zmachine output",
	"gateway-name-proxy": "name tls_passthrough? backends network", "gateway-fqdn-proxy": "fqdn tls_passthrough? backends network",
	"qsfs": "cache# config.minimal_shards# config.expected_shards# config.redundant_groups# config.redundant_nodes# config.max_zdb_data_dir_size# " +
		"config.encryption.algorithm config.encryption.key^ config.meta.type config.meta.config.prefix config.meta.config.encryption.algorithm " +
		"config.meta.config.encryption.key^ config.meta.config.backends(" + backend + ") config.groups.backends(" + backend + ") config.compression.algorithm",
	// A type of some later release, which no client can know yet.
	"future": "colour count#",
}

// at returns the values at a path, going into every item of each list on the way.
func at(value any, path []string) []any {
	if list, ok := value.([]any); ok {
		var all []any
		for _, item := range list {
			all = append(all, at(item, path)...)
		}
		return all
	}
	if len(path) == 0 {
		return []any{value}
	}
	object, _ := value.(map[string]any)
	for key, field := range object {
		if strings.EqualFold(key, path[0]) {
			return at(field, path[1:])
		}
	}
	return []any{nil}
}

func cook(out *strings.Builder, value any, step string) {
	if path, each, ok := strings.Cut(strings.TrimSuffix(step, ")"), "("); ok {
		for _, item := range at(value, strings.Split(path, ".")) {
			for inner := range strings.SplitSeq(each, ",") {
				if item != nil {
					cook(out, item, inner)
				}
			}
		}
		return
	}
	path := strings.TrimRight(step, "#?/^=")
	for _, found := range at(value, strings.Split(path, ".")) {
		mark, text := step[len(path):], fmt.Sprint(found)
		entries, _ := found.(map[string]any)
		switch prefix, err := netip.ParsePrefix(text); {
		case found == nil, mark == "/" && err != nil:
			out.WriteString(map[string]string{"#": "0", "?": "false", "/": "<nil>"}[mark])
		case mark == "/":
			out.WriteString(prefix.String())
		case mark == "^":
			out.WriteString(strings.ToLower(text))
		case mark == "=":
			for _, key := range slices.Sorted(maps.Keys(entries)) {
				fmt.Fprintf(out, "%s=%s", key, entries[key])
			}
		default:
			out.WriteString(text)
		}
	}
}

// hash is the challenge hash, as a node of that generation works it out.
func (d Deployment) hash(legacy bool) []byte {
	var out strings.Builder
	fmt.Fprintf(&out, "%d%d%s%s%d", d.Version, d.TwinID, d.Metadata, d.Description, d.Expiration)
	for _, w := range d.Workloads {
		fmt.Fprintf(&out, "%d%s%s%s%s", w.Version, w.Name, w.Type, w.Metadata, w.Description)
		var data any
		decoder := json.NewDecoder(bytes.NewReader(w.Data))
		decoder.UseNumber()
		_ = decoder.Decode(&data)
		for step := range strings.FieldsSeq(recipes[w.Type]) {
			if !legacy || !strings.Contains(step, "mycelium") {
				cook(&out, data, step)
			}
		}
	}
	for _, r := range d.Requirement.Requests {
		fmt.Fprintf(&out, "%d%t%d", r.TwinID, r.Required, r.Weight)
	}
	fmt.Fprintf(&out, "%d%s", d.Requirement.WeightRequired, d.Requirement.Style)
	sum := md5.Sum([]byte(out.String()))
	return sum[:]
}

var workloadName = regexp.MustCompile(`^\w{1,36}$`)

func (d Deployment) validate(legacy bool) error {
	for i, w := range d.Workloads {
		_, known := recipes[w.Type]
		switch {
		case w.Version > d.Version:
			return fmt.Errorf("workload '%s' version '%d' cannot be higher than deployment version '%d'", w.Name, w.Version, d.Version)
		case !workloadName.MatchString(w.Name):
			return fmt.Errorf("name '%s' is invalid: unsupported character in workload name", w.Name)
		case slices.ContainsFunc(d.Workloads[:i], func(other Workload) bool { return other.Name == w.Name }):
			return fmt.Errorf("multiple workloads with the same name '%s'", w.Name)
		case !known, legacy && (w.Type == "volume" || strings.HasSuffix(w.Type, "-light")):
			return fmt.Errorf("invalid reservation type '%s'", w.Type)
		case slices.Contains([]string{"zmount", "volume", "zdb"}, w.Type) && w.Size() == 0:
			return errors.New("invalid size")
		}
	}
	return nil
}

func (d Deployment) verify(legacy bool, keyOf func(twin uint32) []byte) error {
	message := d.hash(legacy)
	if d.Requirement.Style == "polka-wallet" {
		message = []byte("<Bytes>" + hex.EncodeToString(message) + "</Bytes>")
	}
	if !slices.ContainsFunc(d.Requirement.Requests, func(r SignatureRequest) bool { return r.TwinID == d.TwinID }) {
		return errors.New("originator twin id must be in the signature requests")
	}
	var weight uint
	for _, r := range d.Requirement.Requests {
		i := slices.IndexFunc(d.Requirement.Signatures, func(s Signature) bool { return s.TwinID == r.TwinID })
		if i < 0 {
			return fmt.Errorf("missing required signature for twin '%d'", r.TwinID)
		}
		signature, _ := hex.DecodeString(d.Requirement.Signatures[i].Signature)
		if !verifies(d.Requirement.Signatures[i].Type == "sr25519", keyOf(r.TwinID), message, signature) {
			return errors.New("failed to verify signature")
		}
		weight += r.Weight
	}
	if weight < d.Requirement.WeightRequired {
		return errors.New("required signature weight is not reached")
	}
	return nil
}

func verifies(sr25519 bool, key, message, signature []byte) bool {
	if len(key) != 32 || len(signature) != 64 {
		return false
	}
	if !sr25519 {
		return ed25519.Verify(key, message, signature)
	}
	var public schnorrkel.PublicKey
	var decoded schnorrkel.Signature
	if public.Decode([32]byte(key)) != nil || decoded.Decode([64]byte(signature)) != nil {
		return false
	}
	valid, err := public.Verify(&decoded, schnorrkel.NewSigningContext([]byte("substrate"), message))
	return valid && err == nil
}
