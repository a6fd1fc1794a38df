package maas

import (
	"context"
	"slices"
	"strings"
	"unicode"

	"github.com/slipway-dev/slipway/api"
)

const (
	// urlRoom is how much of a URL a list of values may take. Proxies refuse a long one.
	urlRoom = 4000
	// maxSpelt is the most letters that a name may have for all its spellings to be asked for.
	maxSpelt = 8
)

// listBy returns the machines for which a filter has one of the values.
func listBy[T any](ctx context.Context, c *Client, filter string, values ...string) ([]T, error) {
	return listIn[T](ctx, c, "machines", filter, values)
}

// listIn is listBy for machines or for all nodes.
func listIn[T any](ctx context.Context, c *Client, collection, filter string, values []string) (found []T, err error) {
	for len(values) > 0 {
		n, room := 0, urlRoom
		for ; n < len(values) && room > 0; n++ {
			if values[n] == "" {
				// MAAS would ignore the filter and list the whole site.
				return nil, api.Errorf(api.Internal, "cannot look for a machine by an empty %s", filter)
			}
			room -= len("&=") + len(filter) + len(values[n]) + 2*strings.Count(values[n], ":")
		}
		some, err := get[[]T](ctx, c, at(collection).with(filter, values[:n]...))
		if err != nil {
			return nil, err
		}
		found, values = append(found, some...), values[n:]
	}
	return found, nil
}

// listNamed returns the machines that have one of the hostnames, in any case. MAAS
// compares only exactly, so it is asked for every spelling, or else for all its names.
func listNamed[T any](ctx context.Context, c *Client, names ...string) ([]T, error) {
	var asked, long []string
	for _, name := range names {
		all := spellings(name)
		if asked = append(asked, all...); all == nil {
			asked, long = append(asked, name, strings.ToLower(name)), append(long, name)
		}
	}
	if len(long) > 0 {
		type hostname struct {
			Name string `json:"hostname"`
		}
		if err := census(ctx, c, at("machines"), func(site []hostname) error {
			for _, m := range site {
				if slices.ContainsFunc(long, func(name string) bool { return strings.EqualFold(name, m.Name) }) {
					asked = append(asked, m.Name)
				}
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	slices.Sort(asked)
	return listBy[T](ctx, c, "hostname", slices.Compact(asked)...)
}

// spellings lists a name in every mix of upper and lower case, or returns nil if those are too many.
func spellings(name string) []string {
	all := []string{strings.ToLower(name)}
	for i, r := range all[0] {
		if !unicode.IsLower(r) {
			continue
		}
		if len(all) == 1<<maxSpelt {
			return nil
		}
		for _, s := range all {
			all = append(all, s[:i]+strings.ToUpper(s[i:i+1])+s[i+1:])
		}
	}
	return all
}

// machineWith returns the machine that has a MAC, or nil.
func (c *Client) machineWith(ctx context.Context, mac api.MAC) (*machine, error) {
	return c.machineBy(ctx, "mac_address", string(mac))
}

// machineBy returns the machine that has a unique value, or nil.
func (c *Client) machineBy(ctx context.Context, filter, value string) (*machine, error) {
	machines, err := listBy[*machine](ctx, c, filter, value)
	if len(machines) == 0 {
		return nil, err
	}
	return machines[0], nil
}

// nodeWith is machineWith for a MAC that a device or a controller may have.
func (c *Client) nodeWith(ctx context.Context, mac api.MAC) (*machine, error) {
	if taken, err := get[bool](ctx, c, at("nodes").do("is_registered").with("mac_address", string(mac))); !taken {
		return nil, err
	}
	if m, err := c.machineWith(ctx, mac); m != nil || err != nil {
		return m, err
	}
	return c.anyNode(ctx, "mac_address", string(mac))
}

// anyNode looks among devices and controllers too. It costs MAAS eight times what
// a list of machines does, so it only explains a conflict or a miss.
func (c *Client) anyNode(ctx context.Context, filter, value string) (*machine, error) {
	nodes, err := get[[]*machine](ctx, c, at("nodes").with(filter, value))
	if len(nodes) == 0 {
		return nil, err
	}
	return nodes[0], nil
}
