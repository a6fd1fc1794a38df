package maas

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

// forARack says a drawn layout again with selectors in place of its serials and MACs. It must mean the same.
func forARack(t *rapid.T, exact *api.Layout, server rack.Server) *api.Layout {
	l := asWritten(t, api.ConfigureInput{Machine: "copy", Layout: exact})
	// Drawn disks are in the order of their serials, so each is the first of those that are left.
	for i := range l.Disks {
		l.Disks[i].Match = api.DiskMatch{Rest: i > 0, Count: 1}
		if i > 0 && i == len(l.Disks)-1 && !l.Disks[i].Boots() {
			l.Disks[i].Match.Count = 0
		}
	}
	if !l.HasNetwork() {
		return l
	}
	nics := slices.SortedFunc(slices.Values(server.NICs), func(a, b rack.NIC) int { return cmp.Compare(a.MAC, b.MAC) })
	var aliases []string
	for i, nic := range nics {
		match := api.NICMatch{Speed: api.Speed(pick(t, "by speed", 0, nic.Speed)), Connected: new(nic.Carrier)}
		for _, other := range nics[:i+1] {
			if other.Carrier == nic.Carrier && (match.Speed == 0 || other.Speed == nic.Speed) {
				match.Position++
			}
		}
		k := slices.IndexFunc(l.Interfaces, func(entry api.NIC) bool { return string(entry.Match.MAC) == nic.MAC })
		if k < 0 {
			k, l.Interfaces = len(l.Interfaces), append(l.Interfaces, api.NIC{})
		}
		l.Interfaces[k].Match, l.Interfaces[k].Alias = match, fmt.Sprint("nic", i)
		aliases = append(aliases, nic.MAC, l.Interfaces[k].Alias)
	}
	alias := strings.NewReplacer(aliases...).Replace
	for i := range l.Bonds {
		l.Bonds[i].MACAddress = alias(l.Bonds[i].MACAddress)
		for k, parent := range l.Bonds[i].Parents {
			l.Bonds[i].Parents[k] = alias(parent)
		}
	}
	for i := range l.VLANs {
		l.VLANs[i].Parent = alias(l.VLANs[i].Parent)
	}
	for i := range l.Bridges {
		l.Bridges[i].Parent = alias(l.Bridges[i].Parent)
	}
	return asWritten(t, api.ConfigureInput{Machine: "copy", Layout: l})
}
