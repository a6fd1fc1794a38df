package zos

import (
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

// reveal resolves a secret.
type reveal func(api.Secret) (string, error)

// patchOf turns the fields that an edit sets into ZOS's JSON: sizes as numbers, and secrets in clear.
func patchOf(edit api.WorkloadEdit, reveal reveal) (value, error) {
	if edit.Size != 0 {
		edit.Data.Size = edit.Size
	}
	if private := edit.Data.PrivateFList; !private.IsZero() {
		flist, err := reveal(private)
		if err != nil {
			return nil, err
		}
		edit.Data.FList, edit.Data.PrivateFList = flist, api.Secret{}
	}
	return toWire(reflect.ValueOf(edit.Data), reveal)
}

func toWire(v reflect.Value, reveal reveal) (value, error) {
	switch plain := v.Interface().(type) {
	case api.Secret:
		text, err := reveal(plain)
		return encode(text), err
	case api.Size:
		return value(strconv.FormatInt(int64(plain), 10)), nil
	case api.WorkloadNetwork:
		if plain.Name != "" {
			return encode(plain.Name), nil
		}
	}
	var members []member
	var items []value
	add := func(key string, field reflect.Value) error {
		wire, err := toWire(field, reveal)
		members, items = append(members, member{key, wire}), append(items, wire)
		return err
	}
	var errs []error
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return encode(""), nil // an empty value in env
		}
		return toWire(v.Elem(), reveal)
	case reflect.String:
		return encode(v.String()), nil
	case reflect.Slice:
		items = []value{}
		for i := range v.Len() {
			errs = append(errs, add("", v.Index(i)))
		}
		return encode(items), firstError(errs)
	case reflect.Map:
		env := v.Interface().(map[string]*api.Secret)
		for _, key := range slices.Sorted(maps.Keys(env)) {
			errs = append(errs, add(key, reflect.ValueOf(env[key])))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if key, _, _ := strings.Cut(v.Type().Field(i).Tag.Get("json"), ","); !v.Field(i).IsZero() {
				errs = append(errs, add(key, v.Field(i)))
			}
		}
	default:
		return value(fmt.Sprint(v.Interface())), nil
	}
	return object(members), firstError(errs)
}

func firstError(errs []error) error {
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}

// shape is what a workload type needs in its data, and what else it takes.
type shape struct {
	required, optional string
}

const (
	vmRequired = "flist network.interfaces compute_capacity.cpu compute_capacity.memory"
	vmOptional = "size mounts entrypoint env corex gpu"
)

var shapes = map[string]shape{
	"zmount": {"size", ""}, "volume": {"size", ""}, "zdb": {"size mode", "password public"},
	"ip": {"", "v4 v6"}, "ipv4": {},
	"network":       {"ip_range subnet wireguard_private_key", "wireguard_listen_port peers mycelium"},
	"network-light": {"subnet mycelium", "ip_range wireguard_private_key wireguard_listen_port peers"},
	"zmachine":      {vmRequired, vmOptional}, "zmachine-light": {vmRequired, vmOptional},
	"zlogs":              {"zmachine output", ""},
	"gateway-name-proxy": {"name backends", "tls_passthrough network"}, "gateway-fqdn-proxy": {"fqdn backends", "tls_passthrough network"},
	"qsfs": {"cache config", ""},
}

// strayField returns a field of a patch that the type does not have, which the node would store and ignore.
func strayField(kind string, patch value) string {
	var known []string
	for path := range strings.FieldsSeq(shapes[kind].required + " " + shapes[kind].optional) {
		known = append(known, strings.Split(path, ".")[0])
	}
	for _, m := range patch.members() {
		if !slices.Contains(known, m.key) {
			return m.key
		}
	}
	return ""
}

// flaw says why a node would turn a workload's data down on receipt, or "".
func flaw(w workload) string {
	for path := range strings.FieldsSeq(shapes[w.Type].required) {
		if field := w.Data.at(path); field == nil || field.startsWith('[') && len(field.items()) == 0 {
			return fmt.Sprintf("a %s needs data.%s", w.Type, path)
		}
	}
	if w.isNetwork() {
		ranges := []value{w.Data.at("ip_range"), w.Data.at("subnet")}
		for _, peer := range w.Data.at("peers").items() {
			ranges = slices.Concat(ranges, []value{peer.at("subnet")}, peer.at("allowed_ips").items())
		}
		for _, cidr := range ranges {
			if _, err := netip.ParsePrefix(cidr.text()); err != nil && cidr.text() != "" {
				return fmt.Sprintf("%q is not an address range, such as 10.1.2.0/24", cidr.text())
			}
		}
	}
	const mib = 1 << 20
	memory := w.Data.at("compute_capacity.memory").number()
	leastRoot := uint64(500 * mib)
	if w.Data.at("compute_capacity.cpu").number()*memory >= 8192*mib {
		leastRoot = 2048 * mib
	}
	switch mode := w.Data.at("mode").text(); {
	case w.Type == "zdb" && mode != "user" && mode != "seq":
		return "a zdb's mode is user or seq"
	case w.Type == "ip" && !w.Data.at("v4").flag() && !w.Data.at("v6").flag():
		return "an ip needs v4 or v6"
	case w.Type == "qsfs" && w.Data.at("config.minimal_shards").number() > w.Data.at("config.expected_shards").number():
		return "minimal_shards cannot be above expected_shards"
	case w.isVM() && len(w.Data.at("network.interfaces").items()) != 1:
		return "a VM needs exactly one interface"
	case w.isVM() && memory < 250*mib:
		return "a VM needs at least 250MiB of memory"
	case w.isVM() && w.size() != 0 && w.size() < leastRoot:
		return fmt.Sprintf("this VM's root filesystem must be at least %s", api.Size(leastRoot))
	default:
		return ""
	}
}

// publicFields are the keys whose strings may be shown. Every other string of a workload's data counts as secret.
var publicFields = strings.Fields(`mode ip_range subnet wireguard_public_key allowed_ips endpoint flist network public_ip ip name
	mountpoint gpu zmachine fqdn backends algorithm type prefix address namespace`)

const masked = "[redacted]"

// mayHoldCredentials reports whether a text is a URL with a user or a query, as that of a private flist is.
func mayHoldCredentials(text string) bool {
	u, err := url.Parse(text)
	return strings.Contains(text, "://") && (err != nil || u.RawQuery != "" || len(api.URL(text).Credentials()) > 0)
}

// mask replaces every secret string in a workload's data, and hands each to hide.
func (v value) mask(key string, hide func(...string)) value {
	switch {
	case v.isObject():
		members := v.members()
		for i, m := range members {
			if name := strings.ToLower(m.key); key == "env" {
				members[i].value = m.mask(key, hide)
			} else {
				members[i].value = m.mask(name, hide)
			}
		}
		return object(members)
	case v.startsWith('['):
		items := v.items()
		for i, item := range items {
			items[i] = item.mask(key, hide)
		}
		return encode(items)
	case v.text() != "" && (!slices.Contains(publicFields, key) || mayHoldCredentials(v.text())):
		hide(v.text())
		return encode(masked)
	default:
		return v
	}
}
