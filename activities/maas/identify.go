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

// namesPerRequest keeps a URL within what proxies take.
const namesPerRequest = 50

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
				values = append(values, slices.Compact([]string{value, strings.ToLower(value)})...)
			}
		}
		known := map[string]identity.Marks{}
		for chunk := range slices.Chunk(values, namesPerRequest) {
			machines, err := get[[]marked](ctx, c, at("machines").with(filter.name, chunk...))
			if err != nil {
				return nil, err
			}
			for _, m := range machines {
				for _, value := range filter.of(m) {
					known[strings.ToLower(value)] = m.marks()
				}
			}
		}
		for i, name := range names {
			if marks, ok := known[strings.ToLower(filter.value(name))]; ok && found[i].Name == "" {
				found[i] = marks
			}
		}
	}
	return found, nil
}
