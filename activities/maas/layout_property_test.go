package maas

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/slipway-dev/slipway/activities/maas/layout"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/secrets"
	sim "github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

func TestMain(m *testing.M) {
	// The same cases every time, unless the command line says otherwise.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// bench is a client that calls a simulator in the same goroutine.
type bench struct {
	*Client
	ctx  context.Context
	site *sim.Server
}

type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	if r.Body == nil {
		r.Body = http.NoBody
	}
	p.ServeHTTP(reply, r)
	return reply.Result(), nil
}

func newBench(t require.TestingT, servers *rack.Rack) bench {
	site := sim.New(sim.Options{Rack: servers, Phase: time.Microsecond})
	client, err := NewClient(*SettingsFromEnv(func(name string) string {
		return map[string]string{"MAAS_API_URL": "http://127.0.0.1", "MAAS_API_KEY": site.AdminKey(), "SLIPWAY_MAAS_RATE_LIMIT": "1000000"}[name]
	}))
	require.NoError(t, err)
	client.transport = inProcess{site.Handler()}
	env := &task.Env{Vault: &secrets.Vault{}, Timing: task.Timing{Request: time.Minute}}
	return bench{Client: client, ctx: task.Standalone(context.Background(), env), site: site}
}

func (b bench) machine(id string) sim.Machine {
	m, _ := b.site.Machine(id)
	return m
}

// stored passes a plan through JSON, as a history does.
func stored(t require.TestingT, plan layout.Plan) (back layout.Plan) {
	data, err := json.Marshal(plan)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &back))
	return back
}

func (b bench) applyAll(t require.TestingT, id string, target layout.Config) {
	_, err := b.apply(b.ctx, Application{SystemID: id, Target: target})
	require.NoError(t, err)
}

// converge applies a layout, and checks that a second plan is empty.
func (b bench) converge(t require.TestingT, id string, wanted *api.Layout) layout.Plan {
	plan, err := b.planLayout(b.ctx, LayoutRequest{SystemID: id, Layout: wanted})
	require.NoError(t, err)
	b.applyAll(t, id, stored(t, plan).Target)
	again, err := b.planLayout(b.ctx, LayoutRequest{SystemID: id, Layout: wanted})
	require.NoError(t, err)
	require.Empty(t, again.Changes(), "after %q", plan.Changes())
	return stored(t, plan)
}

// asWritten passes an input through a file, as a user would.
func asWritten(t require.TestingT, in api.ConfigureInput) *api.Layout {
	data, err := json.Marshal(in)
	require.NoError(t, err)
	var back api.ConfigureInput
	require.Empty(t, input.DecodeJSON(data, &back), "%s", data)
	return back.Layout
}

func physicalRecords(m sim.Machine) (records []string) {
	for _, i := range m.Interfaces {
		if i.Type == "physical" {
			records = append(records, fmt.Sprint(i.ID, i.MAC))
		}
	}
	for _, d := range m.Disks {
		if d.Type == "physical" {
			records = append(records, fmt.Sprint(d.ID, d.Key, d.Size, d.Model))
		}
	}
	return records
}

func TestAnyLayoutConvergesIsUndoneAndSurvivesRenaming(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		servers := rack.New(0)
		server := servers.Add(drawHardware(t))
		b := newBench(t, servers)
		defer b.site.Close()
		id := b.site.Seed(sim.Seed{Server: 1, Status: sim.Ready}).SystemID

		var last *api.Layout
		for range rapid.IntRange(1, 3).Draw(t, "layouts") {
			before := b.machine(id)
			wanted := asWritten(t, api.ConfigureInput{Machine: id, Layout: drawLayout(t, server)})
			written := wanted
			if maybe(t, "for a rack") {
				written = forARack(t, wanted, server)
			}
			plan := b.converge(t, id, written)
			after := b.machine(id)
			requireAsAsked(t, wanted, after)
			require.Equal(t, physicalRecords(before), physicalRecords(after))

			b.applyAll(t, id, plan.Before)
			require.Equal(t, before.Config, b.machine(id).Config, "the undo of %q", plan.Changes())
			b.converge(t, id, written)
			last = written
		}

		exported, notes, err := b.Export(b.ctx, id)
		require.NoError(t, err)
		require.Empty(t, notes)
		saved, before := asWritten(t, exported), b.machine(id)
		require.Empty(t, b.converge(t, id, saved).Changes(), "an export is accepted unchanged")
		for range rapid.IntRange(1, 2).Draw(t, "re-commissions") {
			b.recommission(t, id)
		}
		renamed := b.machine(id)
		b.converge(t, id, saved)
		after := b.machine(id)
		require.Equal(t, before.Config.Disks, after.Config.Disks)
		require.Equal(t, onAnyFabric(before), onAnyFabric(after))
		require.Equal(t, physicalRecords(renamed), physicalRecords(after))
		require.Empty(t, b.converge(t, id, last).Changes(), "the layout still means the same hardware")
		require.Empty(t, b.site.Violations())
	})
}

// onAnyFabric leaves out the fabric, which a layout fixes only through links.
func onAnyFabric(m sim.Machine) []sim.Interface {
	all := slices.Clone(m.Config.Interfaces)
	for i := range all {
		if len(all[i].Links) == 0 {
			all[i].Fabric, all[i].VID = "", 0
		}
	}
	return all
}

// requireAsAsked checks the simulator's own account against the layout, so that the planner cannot just agree with itself.
func requireAsAsked(t *rapid.T, wanted *api.Layout, m sim.Machine) {
	check := func(key string, settings api.InterfaceSettings) {
		got := m.Interface(key)
		require.Equal(t, key, got.Key)
		require.Subset(t, got.Tags, settings.Tags)
		if settings.AcceptRA != nil {
			require.Equal(t, settings.AcceptRA, got.AcceptRA, key)
		}
		if settings.MTU != 0 {
			require.Equal(t, settings.MTU, got.MTU, key)
		}
		for _, link := range settings.Links {
			require.True(t, slices.ContainsFunc(got.Links, func(l sim.Link) bool {
				return l.Mode == string(link.Mode) && l.Subnet == string(link.Subnet) && l.DefaultGateway == link.DefaultGateway &&
					(link.IPAddress == "" || l.IP == string(link.IPAddress))
			}), "%s lacks %v: %v", key, link, got.Links)
		}
		if len(settings.Links) > 0 {
			require.Len(t, got.Links, len(settings.Links), key)
		}
	}
	for _, nic := range wanted.Interfaces {
		check(string(nic.Match.MAC), nic.InterfaceSettings)
	}
	for _, bond := range wanted.Bonds {
		check(bond.Name, bond.InterfaceSettings)
		require.ElementsMatch(t, bond.Parents, m.Interface(bond.Name).Parents)
		if bond.MACAddress != "" {
			require.Equal(t, bond.MACAddress, m.Interface(bond.Name).MAC)
		}
		require.Equal(t, string(bond.Mode), m.Interface(bond.Name).Bond.Mode)
	}
	for _, vlan := range wanted.VLANs {
		check(vlan.Parent+".100", vlan.InterfaceSettings)
	}
	for _, bridge := range wanted.Bridges {
		check(bridge.Name, bridge.InterfaceSettings)
		require.Equal(t, []string{bridge.Parent}, m.Interface(bridge.Name).Parents)
	}
	holds := func(use api.Use, got sim.Filesystem) {
		if require.Equal(t, use.RAID+use.VolumeGroup, got.Group); got.Group == "" {
			require.Equal(t, string(use.FSType), got.Type)
			require.True(t, use.MountPoint == got.MountPoint || use.FSType == api.Swap, "%v is not %v", got, use)
		}
	}
	for _, disk := range wanted.Disks {
		got := m.Disk(disk.Match.Serial)
		require.Equal(t, disk.Boots(), got.Boot)
		require.Len(t, got.Partitions, len(disk.Partitions))
		holds(disk.Use, got.Filesystem)
		for i, partition := range disk.Partitions {
			if holds(partition.Use, got.Partitions[i].Filesystem); partition.Size > 0 {
				require.InDelta(t, int64(partition.Size), got.Partitions[i].Size, 4<<20)
			} else if share := int64(partition.Size.Percent()); share > 0 {
				require.InDelta(t, got.Size*share/100, got.Partitions[i].Size, 8<<20)
			}
		}
	}
	for _, raid := range wanted.RAIDs {
		require.Equal(t, "raid-"+string(raid.Level), m.Disk(raid.Name).Type)
		holds(raid.Use, m.Disk(raid.Name).Filesystem)
	}
	for _, group := range wanted.VolumeGroups {
		for _, volume := range group.Volumes {
			holds(volume.Use, m.Disk(group.Name+"-"+volume.Name).Filesystem)
		}
	}
}
