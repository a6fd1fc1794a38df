package rows

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// Exports write names with their domain, and addresses with their prefix length. MAAS takes neither.

// paddedIP is an IPv4 address with a zero before one of its parts.
var paddedIP = regexp.MustCompile(`^(\d+\.)*0\d+(\.\d+)*(/\d+)?$`)

// shapeAddress takes off the prefix length after a BMC's address.
func shapeAddress(value *input.Node) (*input.Node, string) {
	written, _ := value.Scalar()
	if paddedIP.MatchString(written) {
		address, _, _ := strings.Cut(written, "/")
		if plain := (api.PowerParameters{Address: address}).Target(); plain.IsIP() {
			return nil, fmt.Sprintf("%q has leading zeros, which some programs read as octal; write %s", written, plain)
		}
	}
	if prefix, err := netip.ParsePrefix(written); err == nil && (prefix != prefix.Masked() || prefix.IsSingleIP()) {
		return input.Text(prefix.Addr().String(), value.Source()), ""
	}
	return value, ""
}

// splitDomain turns a full name into the hostname and the domain that MAAS takes.
func splitDomain(row *input.Node, ownDomain string, problems *api.Problems) {
	written := cmp.Or(row.Field("hostname"), input.Empty())
	name, _ := written.Scalar()
	short, domain, _ := strings.Cut(strings.TrimSuffix(trim(name), "."), ".")
	if _, notIP := netip.ParseAddr(trim(name)); notIP == nil {
		problems.Addf("hostname", "%q is an address; write the machine's name", name)
		return
	}
	switch {
	case domain == "" || !bareName.MatchString(domain):
	case ownDomain != "" && !strings.EqualFold(trim(ownDomain), domain):
		problems.Addf("hostname", "%q is not in the row's domain %q; correct one of them", name, ownDomain)
	default:
		row.Set("hostname", short, written.Source())
		row.Set("domain", strings.ToLower(domain), written.Source())
	}
}

// dropPrefixLengths takes the prefix length off each static address of a layout. It must agree with the link's subnet, or else gives that.
func dropPrefixLengths(layout *input.Node, problems *api.Problems) {
	for list, value := range layout.Fields() {
		interfaces, _ := value.Items()
		for i, nic := range interfaces {
			links, _ := cmp.Or(nic.Field("links"), input.Empty()).Items()
			for j, link := range links {
				address, err := netip.ParsePrefix(trim(scalarOf(link, "ip_address")))
				if err != nil {
					continue
				}
				source := link.Field("ip_address").Source()
				if link.Field("subnet") == nil {
					link.Set("subnet", address.Masked().String(), source)
				}
				if subnet, err := netip.ParsePrefix(trim(scalarOf(link, "subnet"))); err == nil && subnet.Bits() != address.Bits() {
					problems.Addf(fmt.Sprintf("layout.%s[%d].links[%d].ip_address", list, i, j), "%s does not agree with subnet %s; correct one of them", address, subnet)
				}
				link.Set("ip_address", address.Addr().String(), source)
			}
		}
	}
}

// scalarOf returns the text of an object's field, or "".
func scalarOf(object *input.Node, key string) string {
	written, _ := cmp.Or(object.Field(key), input.Empty()).Scalar()
	return written
}
