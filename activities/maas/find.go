package maas

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// FindMachine resolves a hostname, system ID or MAC. It fails with NotFound, and the nearest names, if there is no such machine.
var FindMachine = task.Read(Tasks, "MAASFindMachine", "Find the machine", func(c *Client, ctx context.Context, name string) (Row, error) {
	m, err := c.findMachine(ctx, name)
	return m.Row, err
})

var systemIDShape = regexp.MustCompile(`^[a-z0-9]{6}$`)

func (c *Client) findMachine(ctx context.Context, name string) (machine, error) {
	short, domain, _ := strings.Cut(name, ".")
	mac, notMAC := api.ParseMAC(name)
	if notMAC == nil {
		domain = ""
	}
	found, err := c.candidates(ctx, name, mac)
	switch {
	case err != nil:
		return machine{}, err
	case len(found) == 0:
		return machine{}, c.errNoMachine(ctx, name, short)
	case len(found) > 1:
		return machine{}, api.Errorf(api.MachineConflict, "%s could mean %s or %s", name, found[0].Label(), found[1].Label()).WithHint("name the machine by a MAC")
	case found[0].NodeType != 0:
		return machine{}, api.Errorf(api.MachineConflict, "%s is not a machine", found[0].Label())
	case domain != "" && !strings.EqualFold(strings.TrimSuffix(domain, "."), found[0].Domain.Name):
		return machine{}, api.Errorf(api.MachineConflict, "%s is in domain %s, not %s", found[0].Label(), found[0].Domain.Name, domain)
	default:
		return *found[0], nil
	}
}

// candidates lists the nodes that a name could mean. mac is the name as a MAC, if it is one.
func (c *Client) candidates(ctx context.Context, name string, mac api.MAC) (found []*machine, err error) {
	add := func(more []*machine, failed error) {
		for _, m := range more {
			if m != nil && !slices.ContainsFunc(found, func(f *machine) bool { return f.SystemID == m.SystemID }) {
				found = append(found, m)
			}
		}
		err = cmp.Or(err, failed)
	}
	one := func(m *machine, failed error) { add([]*machine{m}, failed) }
	if mac != "" {
		one(c.nodeWith(ctx, mac))
	}
	if id := strings.ToLower(name); systemIDShape.MatchString(id) && err == nil {
		add(listBy[*machine](ctx, c, "id", id))
	}
	short, _, _ := strings.Cut(name, ".")
	if err != nil || strings.Contains(name, ":") || mac != "" && short != name {
		return found, err
	}
	// MAAS's own spelling names one machine, even beside a twin in another case.
	exact, failed := listBy[*machine](ctx, c, "hostname", short)
	if add(exact, failed); len(found) == 0 && err == nil {
		add(listNamed[*machine](ctx, c, short))
	}
	if len(found) == 0 && err == nil {
		one(c.anyNode(ctx, "hostname", short))
	}
	return found, err
}

// errNoMachine asks for the names that are one slip away, since listing every machine grows with the site.
func (c *Client) errNoMachine(ctx context.Context, name, short string) error {
	// MAAS hides other people's machines from a user who is no administrator.
	if _, err := c.requireAdmin(ctx); err != nil {
		return err
	}
	absent := api.Errorf(api.NotFound, "MAAS has no machine %s", name)
	if strings.Contains(name, ":") || ctx.Value(noHintsKey{}) != nil {
		return absent
	}
	nodes, err := get[[]Row](ctx, c, at("machines").with("hostname", slips(strings.ToLower(short))...))
	var names []string
	for _, node := range nodes {
		names = append(names, node.Hostname)
	}
	if err == nil && len(names) > 0 {
		absent.Message += "; the nearest names are " + strings.Join(text.Nearest(short, names, 3), ", ")
	}
	return absent
}

// slips lists likely mistypings of a name, few enough for one URL.
func slips(name string) []string {
	near := []string{name + "1"}
	for i := len(name) - 1; i >= 0; i-- {
		before, here, after := name[:i], name[i:i+1], name[i+1:]
		near = append(near, before+after, before+"0"+here+after, before+"-"+here+after)
		if after != "" {
			near = append(near, before+after[:1]+here+after[1:])
		}
		for digit := '0'; digit <= '9' && strings.ContainsAny(here, "0123456789ol"); digit++ {
			near = append(near, before+string(digit)+after)
		}
	}
	// Last, since they are many: a letter that was left out.
	for i := len(name); i >= 0; i-- {
		for letter := 'a'; letter <= 'z'; letter++ {
			near = append(near, name[:i]+string(letter)+name[i:])
		}
	}
	near = slices.DeleteFunc(near, func(slip string) bool { return slip == "" })
	return near[:min(len(near), urlRoom/(len(name)+len("&hostname=")))]
}
