package layout

import (
	"fmt"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// called lists the subnets that a CIDR or a name stands for. MAAS lets names repeat.
func (s Site) called(subnet api.Subnet) []Subnet {
	return where(s.Subnets, func(s Subnet) bool {
		return s.CIDR == subnet || subnet.IsName() && strings.EqualFold(s.Name, string(subnet))
	})
}

// SubnetOf finds a link's subnet, and checks what the subnet alone decides.
func (s Site) SubnetOf(field string, link api.Link) (Subnet, error) {
	subnets := s.called(link.Subnet)
	switch {
	case len(subnets) == 0:
		known := spellings(s.Subnets)
		return Subnet{}, api.Errorf(api.NotFound, "%s: MAAS has no subnet %s; it has %s", field, link.Subnet, text.Few(text.Nearest(string(link.Subnet), known, len(known)), 10))
	case len(subnets) > 1 && link.Subnet.IsName():
		return Subnet{}, errUnfit(field, "%d subnets have the name %s; write the CIDR of one: %s", len(subnets), link.Subnet, text.Few(spellings(subnets), 10))
	case link.DefaultGateway && subnets[0].Gateway == "":
		return Subnet{}, errUnfit(field, "subnet %s has no gateway in MAAS, so it cannot give the default one", link.Subnet)
	case link.IPAddress != "" && link.IPAddress == subnets[0].Gateway:
		return Subnet{}, api.Errorf(api.AddressTaken, "%s: %s is the gateway of %s", field, link.IPAddress, link.Subnet)
	default:
		return subnets[0], nil
	}
}

// spellings gives each subnet's CIDR, after its name if it has one of its own.
func spellings(subnets []Subnet) (all []string) {
	for _, s := range subnets {
		if api.Subnet(s.Name).IsName() {
			all = append(all, fmt.Sprintf("%s (%s)", s.Name, s.CIDR))
		} else {
			all = append(all, string(s.CIDR))
		}
	}
	return all
}

// CheckNamedLinks makes the checks that an input's validation could not, since they need the CIDR behind a name.
func (s Site) CheckNamedLinks(l *api.Layout) error {
	if l == nil {
		return nil
	}
	problems := l.LinkProblems(func(subnet api.Subnet) api.Subnet {
		if subnets := s.called(subnet); len(subnets) > 0 {
			return subnets[0].CIDR
		}
		return subnet
	})
	if len(problems) > 0 {
		return errUnfit(problems[0].Field, "%s", problems[0].Message)
	}
	return nil
}
