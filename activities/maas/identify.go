package maas

import (
	"context"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/identity"
)

// The activities that tell what other systems can know a machine by.
var (
	// Identify takes a system ID. Its result is empty if the machine is gone.
	Identify = task.Read(Tasks, "MAASIdentify", "Read the machine's UUID, MACs and addresses", func(c *Client, ctx context.Context, systemID string) (identity.Marks, error) {
		m, err := get[marked](ctx, c, at("machines", systemID))
		if isGone(err) {
			return identity.Marks{}, nil
		}
		return m.marks(), err
	})
	// IdentifyAll takes hostnames, system IDs and MACs, in a few requests. A name that is no machine's gets an empty result.
	IdentifyAll = task.Read(Tasks, "MAASIdentifyAll", "Read the machines' UUIDs, MACs and addresses", (*Client).identifyAll)
)

type marked struct {
	SystemID   string   `json:"system_id"`
	Hostname   string   `json:"hostname"`
	UUID       string   `json:"hardware_uuid"`
	Addresses  []string `json:"ip_addresses"`
	Interfaces []struct {
		MAC string `json:"mac_address"`
	} `json:"interface_set"`
}

func (m marked) marks() identity.Marks {
	marks := identity.Marks{Name: m.Hostname, UUID: m.UUID, Addresses: m.Addresses}
	for _, nic := range m.Interfaces {
		if nic.MAC != "" && !slices.Contains(marks.MACs, nic.MAC) {
			marks.MACs = append(marks.MACs, nic.MAC)
		}
	}
	return marks
}

func (c *Client) identifyAll(ctx context.Context, names []string) ([]identity.Marks, error) {
	found := make([]identity.Marks, len(names))
	for _, filter := range []struct {
		name string
		// value is what a name is under this filter, or "" if it cannot be one.
		value func(name string) string
		of    func(marked) []string
	}{
		{"mac_address", func(name string) string {
			mac, _ := api.ParseMAC(name)
			return string(mac)
		}, func(m marked) []string { return m.marks().MACs }},
		{"hostname", func(name string) string {
			if strings.Contains(name, ":") {
				return ""
			}
			short, _, _ := strings.Cut(name, ".")
			return short
		}, func(m marked) []string { return []string{m.Hostname} }},
		{"id", systemIDShape.FindString, func(m marked) []string { return []string{m.SystemID} }},
	} {
		var values []string
		for i, name := range names {
			if value := filter.value(name); value != "" && found[i].Name == "" {
				values = append(values, value)
			}
		}
		machines, err := listBy[marked](ctx, c, filter.name, values...)
		if err != nil {
			return nil, err
		}
		if filter.name == "hostname" {
			missed := slices.DeleteFunc(values, func(name string) bool {
				return slices.ContainsFunc(machines, func(m marked) bool { return m.Hostname == name })
			})
			more, err := listNamed[marked](ctx, c, missed...)
			if err != nil {
				return nil, err
			}
			machines = append(machines, more...)
		}
		exact, folded := map[string]identity.Marks{}, map[string]identity.Marks{}
		for _, m := range machines {
			for _, value := range filter.of(m) {
				exact[value], folded[strings.ToLower(value)] = m.marks(), m.marks()
			}
		}
		for i, name := range names {
			marks, ok := exact[filter.value(name)]
			if !ok {
				marks = folded[strings.ToLower(filter.value(name))]
			}
			if found[i].Name == "" {
				found[i] = marks
			}
		}
	}
	return found, nil
}
