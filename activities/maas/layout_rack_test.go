package maas

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	sim "github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

// The mixed server's NICs, in the order of their MACs.
var copper, unplugged, fast, throttled = rack.MAC(1, 0), rack.MAC(1, 1), rack.MAC(1, 2), rack.MAC(1, 3)

// mixedBench has a server whose slots are in neither the order of the MACs nor that of the serials, and a standard one.
func mixedBench(t *testing.T, edits ...func(*rack.Server)) (b bench, id string) {
	servers := rack.New(0)
	servers.Add(func(s *rack.Server) {
		s.NICs = []rack.NIC{
			{MAC: copper, PXE: true, Carrier: true, DHCP: true, Speed: 1000},
			{MAC: throttled, Carrier: true, Speed: 25_000, PortSpeed: 10_000},
			{MAC: fast, Carrier: true, Speed: 25_000},
			{MAC: unplugged, Speed: 25_000},
		}
		s.Disks = []rack.Disk{
			{Serial: "D", Size: 64 * rack.GB}, {Serial: "C", Size: 900 * rack.GB, RPM: 7200},
			{Serial: "A", Size: 1000 * rack.GB, RPM: 7200}, {Serial: "B", Size: 1000 * rack.GB, RPM: 7200},
		}
		for _, edit := range edits {
			edit(s)
		}
	})
	servers.Add()
	b = newBench(t, servers)
	t.Cleanup(func() { b.site.Close() })
	b.site.Seed(sim.Seed{Server: 2, Hostname: "neighbour", Status: sim.Ready})
	for subnet, name := range map[string]string{"1": "Front", "2": "twin", "3": "twin"} {
		r := at("subnets", subnet)
		r.params = url.Values{"name": {name}}
		_, err := b.send(b.ctx, http.MethodPut, r)
		require.NoError(t, err)
	}
	return b, b.site.Seed(sim.Seed{Server: 1, Status: sim.Ready}).SystemID
}

func readLayout(t *testing.T, yaml string) (*api.ConfigureInput, string) {
	parsed, err := input.Read("in.yaml", strings.NewReader("machine: node01\nlayout: {"+yaml+"}"))
	require.NoError(t, err)
	in := &api.ConfigureInput{}
	if problems := input.Decode(parsed, in); len(problems) > 0 {
		return in, problems[0].Field + ": " + problems[0].Message
	}
	return in, ""
}

func layoutOf(t *testing.T, yaml string) *api.Layout {
	in, problem := readLayout(t, yaml)
	require.Empty(t, problem)
	return asWritten(t, *in)
}

func (b bench) recommission(t require.TestingT, id string) {
	require.NoError(t, b.site.Do(id, "commission"))
	for b.machine(id).Status != sim.Ready {
		time.Sleep(100 * time.Microsecond)
	}
}

func TestAMatchPicksTheSameHardwareAfterEveryRenaming(t *testing.T) {
	for yaml, keys := range map[string][]string{
		"disks: [{match: {tags: [rotary], count: 2}, tags: [x]}]":                                           {"A", "B"},
		"disks: [{match: {smallest: true, count: 3}, tags: [x]}]":                                           {"A", "C", "D"},
		"disks: [{match: {boot: false, all: true}, tags: [x]}]":                                             {"A", "B", "C"},
		"disks: [{match: {rest: true}, tags: [x]}, {match: {largest: true, count: 1}}]":                     {"B", "C", "D"},
		"disks: [{match: {rest: true, count: 2}}, {match: {rest: true, count: 1}, tags: [x]}]":              {"C"},
		"storage_layout: {name: flat, root_device: {serial: A}}, disks: [{match: {rest: true}, tags: [x]}]": {"B", "C"},
		"interfaces: [{match: {speed: 25G, all: true}, tags: [x]}]":                                         {unplugged, fast, throttled},
		"interfaces: [{match: {link_speed: 25 GbE}, tags: [x]}]":                                            {fast},
		"interfaces: [{match: {position: 4}, tags: [x]}]":                                                   {throttled},
		"interfaces: [{match: {connected: true, count: 2}, tags: [x]}]":                                     {copper, fast},
		"interfaces: [{match: {rest: true}, tags: [x]}], bridges: [{name: br0, parent: pxe}]":               {unplugged, fast, throttled},
	} {
		t.Run(yaml, func(t *testing.T) {
			for renamings := range 3 {
				b, id := mixedBench(t)
				for range renamings {
					b.recommission(t, id)
				}
				b.converge(t, id, layoutOf(t, yaml))
				var tagged []string
				for _, key := range []string{"A", "B", "C", "D", copper, unplugged, fast, throttled} {
					if m := b.machine(id); slices.Contains(m.Disk(key).Tags, "x") || slices.Contains(m.Interface(key).Tags, "x") {
						tagged = append(tagged, key)
					}
				}
				assert.Equal(t, keys, tagged)
			}
		})
	}
}

func TestALayoutThatCouldMeanTwoThingsIsRefused(t *testing.T) {
	const link = "interfaces: [{match: {pxe: true}, links: [%s]}]"
	for yaml, want := range map[string]string{
		"disks: [{match: {boot: true}, partitions: []}, {match: {all: true}, partitions: []}]":                                                "in layout.disks[1].match, replace all: true with rest: true",
		"disks: [{match: {tags: [ssd], count: 2}}]":                                                                                           "needs 2 disks that match, but finds 1",
		"disks: [{match: {all: true}}, {match: {rest: true}}]":                                                                                "no disk matches once the layout has taken disk A, disk B",
		"disks: [{match: {boot: false, count: 1}, boot: true}]":                                                                               "a second run would pick other disks",
		"disks: [{match: {boot: true}}, {match: {rest: true, count: 1}, boot: true}]":                                                         "a second run would pick other disks",
		"disks: [{match: {rest: true}, boot: true}]":                                                                                          "for one disk only",
		"disks: [{match: {min_size: 50%}}]":                                                                                                   "must be sizes",
		"disks: [{match: {serial: A}, partitions: [{size: 60%}, {size: 60%}]}]":                                                               "do not fit",
		"disks: [{match: {serial: A}, partitions: [{size: 100%}, {size: 1GB}]}]":                                                              "only the last entry",
		"disks: [{match: {serial: A}, partitions: [{size: 101%}]}]":                                                                           "from 1% to 100%",
		"interfaces: [{match: {speed: 10}}]":                                                                                                  "write a number and a unit",
		"interfaces: [{match: {speed: 10G}}]":                                                                                                 "speed 25Gbps, link_speed 10Gbps",
		"interfaces: [{match: {speed: 25G}}]":                                                                                                 "add position (1 to 3)",
		"interfaces: [{match: {position: 0}}]":                                                                                                "the first is 1",
		"interfaces: [{match: {pxe: true}}, {match: {all: true}}]":                                                                            "put rest: true in the wider match",
		"interfaces: [{alias: up, match: {speed: 25G, count: 2}}], bonds: [{name: b, parents: [up]}]":                                         unplugged + ", which is not connected",
		"interfaces: [{alias: up, match: {count: 2}}], bridges: [{name: b, parent: up}]":                                                      "up stands for 2 NICs",
		"interfaces: [{match: {count: 2}, links: [{subnet: front, mode: static, ip_address: 198.19.0.9}]}]":                                   "is for one",
		"bonds: [{name: b, parents: [pxe], mac_address: '" + fast + "'}]":                                                                     "not part of the bond",
		"bonds: [{name: b, parents: [pxe], mac_address: '" + rack.MAC(2, 1) + "'}]":                                                           "is held by neighbour",
		"bonds: [{name: b, parents: [pxe], mac_address: '01:00:5e:00:00:01'}]":                                                                "multicast",
		fmt.Sprintf(link, "{subnet: frnt, mode: auto}"):                                                                                       "Front (198.19.0.0/16)",
		fmt.Sprintf(link, "{subnet: twin, mode: auto}"):                                                                                       "2 subnets have the name twin",
		fmt.Sprintf(link, "{subnet: 198.19.0.0, mode: auto}"):                                                                                 "write it as a CIDR",
		fmt.Sprintf(link, "{subnet: front, mode: static, ip_address: 203.0.113.9}"):                                                           "is not in subnet 198.19.0.0/16",
		fmt.Sprintf(link, "{subnet: front, mode: auto, default_gateway: true}, {subnet: 198.19.0.0/16, mode: static, default_gateway: true}"): "earlier link too",
	} {
		t.Run(yaml, func(t *testing.T) {
			in, problem := readLayout(t, yaml)
			if problem == "" {
				b, id := mixedBench(t)
				_, err := b.planLayout(b.ctx, LayoutRequest{SystemID: id, Layout: in.Layout})
				require.Error(t, err)
				problem = api.AsError(err).Message + " " + api.AsError(err).Hint
			}
			assert.Contains(t, problem, want)
		})
	}
}

func TestDisksWithoutSerialsHaveNoFirst(t *testing.T) {
	b, id := mixedBench(t, func(s *rack.Server) { s.Disks[2].Serial, s.Disks[3].Serial = "", "" })
	_, err := b.planLayout(b.ctx, LayoutRequest{SystemID: id, Layout: layoutOf(t, "disks: [{match: {largest: true, count: 1}, partitions: []}]")})
	require.ErrorContains(t, err, "no order that a re-commission keeps")
	b.converge(t, id, layoutOf(t, "disks: [{match: {largest: true, count: 2}, partitions: [{}]}]"))
}

func TestPercentagesShareADevice(t *testing.T) {
	b, id := mixedBench(t)
	b.converge(t, id, layoutOf(t, `disks: [{match: {serial: A}, partitions: [{size: 25%}, {size: 1GB}, {size: 100%}]}, {match: {serial: B}, volume_group: vg}],
  volume_groups: [{name: vg, volumes: [{name: z, size: 30%}, {name: a, size: 70 %}]}]`))
	m := b.machine(id)
	for want, got := range map[int64]int64{250: m.Disk("A").Partitions[0].Size, 749: m.Disk("A").Partitions[2].Size, 300: m.Disk("vg-z").Size, 700: m.Disk("vg-a").Size} {
		assert.InDelta(t, want*rack.GB, got, 16<<20)
	}
}

func TestABondsMACAndAcceptRAAreSetSavedAndUndone(t *testing.T) {
	b, id := mixedBench(t, func(s *rack.Server) { s.NICs[0].PXE, s.NICs[2].PXE = false, true })
	bonded := func(settings string) *api.Layout {
		return layoutOf(t, `interfaces: [{alias: up, match: {rest: true, connected: true}}, {alias: slow, match: {link_speed: 10G}}],
  bonds: [{name: bond0, parents: [up, slow], `+settings+`}], bridges: [{name: br0, parent: bond0, links: [{subnet: front, mode: static, ip_address: 198.19.0.9}]}]`)
	}
	requireBond := func(mac string, acceptRA *bool) {
		t.Helper()
		m := b.machine(id)
		require.Equal(t, []string{mac, mac}, []string{m.Interface("bond0").MAC, m.Interface("br0").MAC})
		require.Equal(t, acceptRA, m.Interface("bond0").AcceptRA)
		require.Equal(t, "198.19.0.9", m.Interface("br0").Links[0].IP)
	}
	records := physicalRecords(b.machine(id))
	b.converge(t, id, bonded(""))
	requireBond(fast, nil) // the NIC that boots, though its MAC is not the lowest

	for _, mac := range []string{fast, "02:00:00:00:00:07"} {
		plan := b.converge(t, id, bonded("accept_ra: false, mac_address: '"+mac+"'"))
		requireBond(mac, new(false))
		b.applyAll(t, id, plan.Before)
		requireBond(fast, nil)
	}
	require.Equal(t, records, physicalRecords(b.machine(id)))

	for written, mac := range map[string]string{"slow": throttled, "0200.0000.0007": "02:00:00:00:00:07"} {
		b.converge(t, id, bonded("accept_ra: true, mac_address: "+written))
		require.Empty(t, b.converge(t, id, bonded("")).Changes(), "what a layout leaves out stays")
		saved, err := b.survey(b.ctx, id)
		require.NoError(t, err)
		b.recommission(t, id)
		b.converge(t, id, asWritten(t, api.ConfigureInput{Machine: id, Layout: saved.Layout}))
		requireBond(mac, new(true))
	}
	require.Empty(t, b.site.Violations())
}

func TestRowsCannotShareABondsMAC(t *testing.T) {
	for mac, duplicates := range map[string]int{"pxe": 0, "02-00-00-00-00-07": 1} {
		var check api.RowCheck
		wanted := layoutOf(t, "bonds: [{name: b, parents: [pxe], mac_address: "+mac+"}]")
		require.Empty(t, check.Add(&api.ConfigureInput{Machine: "a", Layout: wanted}, "row 1"))
		assert.Len(t, check.Add(&api.ConfigureInput{Machine: "b", Layout: wanted}, "row 2"), duplicates)
	}
}
