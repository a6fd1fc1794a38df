package testsuite_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/wire"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

const callLink = "POST nodes/{id}/interfaces/{id}/ link_subnet"

func seedNode(w *harness.World, status maas.Status) maas.Machine {
	return w.MAAS.Seed(maas.Seed{Server: 1, Hostname: "node01", Status: status})
}

func readConfiguration(t testing.TB, yaml string) *api.ConfigureInput {
	parsed, err := input.Read("test.yaml", strings.NewReader(yaml))
	require.NoError(t, err)
	in := &api.ConfigureInput{}
	require.Empty(t, input.Decode(parsed, in))
	return in
}

// configuration is a layout, in YAML's one-line form, for node01.
func configuration(t testing.TB, layout string) *api.ConfigureInput {
	return readConfiguration(t, "machine: node01\nlayout: {"+layout+"}")
}

func exampleConfiguration(t testing.TB, name string) *api.ConfigureInput {
	data, err := os.ReadFile(example(t, name))
	require.NoError(t, err)
	return readConfiguration(t, string(data))
}

// assertExampleLayout checks the world against examples/configure.yaml.
func assertExampleLayout(w *harness.World) {
	w.T.Helper()
	config := maas.Machine{Interfaces: row(w, "node01").Config.Interfaces, Disks: row(w, "node01").Config.Disks}
	assert.Equal(w.T, []maas.Link{{Mode: "static", Subnet: "198.19.0.0/16", IP: "198.19.0.11", DefaultGateway: true}}, config.Interface(rack.MAC(1, 0)).Links)
	disk := config.Disk("S1-0")
	assert.True(w.T, disk.Boot)
	assert.Equal(w.T, []string{"os_drive", "sata", "ssd"}, disk.Tags)
	assert.Equal(w.T, []maas.Partition{
		{Size: 238 << 22, Bootable: true, Filesystem: maas.Filesystem{Type: "fat32", MountPoint: "/boot/efi"}},
		{Size: 7629 << 22, Filesystem: maas.Filesystem{Type: "ext4", Label: "os", MountPoint: "/"}},
	}, disk.Partitions)
	assert.Empty(w.T, w.MAAS.Violations())
}

func TestConfigureReplacesTheDefaultsThenIsUnchanged(t *testing.T) {
	w := newWorld(t)
	before := seedNode(w, maas.Ready)
	in := exampleConfiguration(t, "configure.yaml")
	report := w.Run(in)
	harness.Expect(t, report, api.Done)
	assertExampleLayout(w)
	assert.Equal(t, before.Interface(rack.MAC(1, 1)), row(w, "node01").Interface(rack.MAC(1, 1)), "what the layout does not name is left alone")
	assert.Equal(t, []string{
		"- NIC 52:54:00:00:00:01: link auto on 198.19.0.0/16",
		"+ NIC 52:54:00:00:00:01: link static 198.19.0.11 on 198.19.0.0/16",
		"~ default gateway: NIC 52:54:00:00:00:01, link static 198.19.0.11 on 198.19.0.0/16",
		`- disk S1-0 partition 2: 63.5 GB, ext4 "root" at /`,
		`- disk S1-0 partition 1: 537 MB, fat32 "efi" at /boot/efi`,
		"+ disk S1-0: tag os_drive",
		"+ disk S1-0 partition 1: 998 MB, bootable",
		"+ disk S1-0 partition 1: filesystem fat32",
		"+ disk S1-0 partition 1: mount at /boot/efi",
		"+ disk S1-0 partition 2: 32.0 GB",
		`+ disk S1-0 partition 2: filesystem ext4 "os"`,
		"+ disk S1-0 partition 2: mount at /",
	}, harness.Output[api.ConfigureOutput](t, report).Changes)

	calls := len(w.Tap.Calls())
	for _, name := range []string{"NODE01", "node01.maas", before.SystemID, "5254.0001.0001"} {
		in.Machine = name
		harness.Expect(t, w.Run(in), api.Unchanged)
	}
	assert.Empty(t, w.Writes(calls))
}

func TestConfigureMakesTheFewestChanges(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Ready)
	in := exampleConfiguration(t, "configure-stacked.yaml")
	harness.Expect(t, w.Run(in), api.Done)
	machine := row(w, "node01")
	assert.Equal(t, "203.0.113.11", machine.Interface("br100").Links[0].IP)
	assert.Equal(t, rack.MAC(1, 0), machine.Interface("bond0").MAC)
	assert.Equal(t, "/", machine.Disk("system-root").Filesystem.MountPoint)

	calls := len(w.Tap.Calls())
	in.Layout.Bonds[0].Mode, in.Layout.Disks[1].Partitions[1].MountPoint = "active-backup", "/tmp"
	report := w.Run(in)
	assert.Equal(t, []string{"~ bond bond0: mode 802.3ad -> active-backup", "~ disk S1-1 partition 2: mount at /tmp noatime"},
		harness.Output[api.ConfigureOutput](t, report).Changes)
	assert.Len(t, w.Writes(calls), 2)
}

func TestConfigureSelectsDisks(t *testing.T) {
	for match, serials := range map[string][]string{
		"serial: s1-1": {"S1-1"}, "id_path: /dev/disk/by-id/scsi-Sandbox_HDD_S1-1": {"S1-1"}, "model: sandbox ssd": {"S1-0"},
		"min_size: 100 GB": {"S1-1"}, "min_size: 10GB, max_size: 64GB": {"S1-0"}, "tags: [rotary]": {"S1-1"},
		"smallest: true": {"S1-0"}, "largest: true": {"S1-1"}, "boot: true": {"S1-0"}, "all: true": {"S1-0", "S1-1"},
	} {
		t.Run(match, func(t *testing.T) {
			w := newWorld(t)
			seedNode(w, maas.Ready)
			harness.Expect(t, w.Run(configuration(t, "disks: [{match: {"+match+"}, tags: [picked]}]")), api.Done)
			var picked []string
			for _, disk := range row(w, "node01").Config.Disks {
				if strings.Contains(strings.Join(disk.Tags, " "), "picked") {
					picked = append(picked, disk.Key)
				}
			}
			assert.Equal(t, serials, picked)
			assert.Len(t, row(w, "node01").Disk("S1-0").Partitions, 2, "an entry with only tags leaves the partitions")
		})
	}
}

func TestConfigureMovesTheSystemOffTheDefaultDisk(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Ready)
	harness.Expect(t, w.Run(configuration(t, `disks: [{match: {largest: true}, boot: true, partitions: [
		{size: 1GB, fs_type: vfat, mount_point: /boot/efi}, {fs_type: xfs, mount_point: /}]}]`)), api.Done)
	machine := row(w, "node01")
	assert.Empty(t, machine.Disk("S1-0").Partitions)
	assert.True(t, machine.Disk("S1-1").Boot)
	assert.Equal(t, "/", machine.Disk("S1-1").Partitions[1].Filesystem.MountPoint)
}

func TestConfigureNamedLayouts(t *testing.T) {
	for _, name := range api.LayoutName("").Values() {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Rack.Update(1, func(s *rack.Server) { s.Disks[1].RPM = 0 })
			before := seedNode(w, maas.Ready)
			// MAAS's own call shows what the name should mean.
			require.NoError(t, w.MAAS.ByHand("node01", http.MethodPost, "machines/{id}/", "set_storage_layout", url.Values{"storage_layout": {name}}))
			byMAAS := row(w, "node01").Config
			named := configuration(t, "storage_layout: "+name)
			harness.Expect(t, w.Run(named), api.Unchanged)

			report := w.Run(configuration(t, "storage_layout: {name: flat, boot_size: 1GB}"))
			harness.Expect(t, report, api.Done)
			assert.Equal(t, api.LayoutName(name).IsOpaque(), report.Steps[0].Irreversible)
			harness.Expect(t, w.Run(named), api.Done)
			assert.Equal(t, byMAAS, row(w, "node01").Config)
			assert.Equal(t, before.Disk("S1-0").ID, row(w, "node01").Disk("S1-0").ID)
		})
	}
}

func TestConfigureRefusesBeforeAnyWrite(t *testing.T) {
	const efi = "{size: 1GB, fs_type: fat32, mount_point: /boot/efi}"
	static := func(ip string) string {
		return "interfaces: [{match: {pxe: true}, links: [{subnet: 198.19.0.0/16, mode: static, ip_address: " + ip + "}]}]"
	}
	serials := func(serial string) func(*rack.Server) {
		return func(s *rack.Server) { s.Disks[0].Serial, s.Disks[1].Serial = serial, serial }
	}
	for name, c := range map[string]struct {
		layout       string
		hardware     func(*rack.Server)
		status       maas.Status
		recommission bool
		kind         api.ErrorType
		words        string
	}{
		"no such NIC":         {layout: `interfaces: [{match: {mac: "02:00:00:00:00:01"}}]`, kind: api.HardwareMismatch, words: "52:54:00:01:00:01 (eno2, speed 10Gbps)"},
		"a kernel name":       {layout: "bonds: [{name: bond0, parents: [eno1, eno2]}]", kind: api.HardwareMismatch, words: "kernel names"},
		"no such disk":        {layout: static("198.19.0.11") + ", disks: [{match: {serial: S9}}]", kind: api.HardwareMismatch, words: "serial S1-1: sdb, Sandbox HDD, 128.0 GB"},
		"two disks match":     {layout: "disks: [{match: {min_size: 1GB}}]", kind: api.HardwareMismatch, words: "2 disks match"},
		"a repeated serial":   {layout: "disks: [{match: {serial: X}}]", hardware: serials("X"), kind: api.HardwareMismatch, words: "2 disks match"},
		"no serial to go by":  {hardware: serials(""), recommission: true, kind: api.HardwareMismatch, words: "empty or repeated serial"},
		"a typo, then a wipe": {layout: "disks: [{match: {serial: S9}}]", recommission: true, kind: api.HardwareMismatch, words: "re-commission without it first"},
		"an unknown subnet":   {layout: "interfaces: [{match: {pxe: true}, links: [{subnet: 10.0.0.0/8, mode: auto}]}]", kind: api.NotFound, words: "198.19.0.0/16"},
		"an unknown VLAN":     {layout: "vlans: [{parent: pxe, vid: 7}]", kind: api.NotFound, words: "no VLAN 7"},
		"the wrong VLAN":      {layout: "vlans: [{parent: pxe, vid: 7, links: [{subnet: 203.0.113.0/24, mode: auto}]}]", kind: api.LayoutDoesNotFit, words: "VLAN 100, not 7"},
		"an address is taken": {layout: static("198.19.0.99"), kind: api.AddressTaken, words: "held by printer"},
		"a dynamic address":   {layout: static("198.19.240.7"), kind: api.AddressTaken, words: "dynamic range"},
		"the gateway":         {layout: static("198.19.0.1"), kind: api.AddressTaken, words: "is the gateway"},
		"too large":           {layout: "disks: [{match: {boot: true}, partitions: [" + efi + ", {size: 63GB}]}]", kind: api.LayoutDoesNotFit, words: "do not fit"},
		"no EFI partition":    {layout: "disks: [{match: {boot: true}, partitions: [{fs_type: ext4, mount_point: /}]}]", kind: api.LayoutDoesNotFit, words: "no EFI partition"},
		"a whole boot disk":   {layout: "disks: [{match: {boot: true}, fs_type: ext4}]", kind: api.LayoutDoesNotFit, words: "cannot use whole"},
		"half a mirror":       {layout: "disks: [{match: {largest: true}, raid: md0}], raids: [{name: md0, level: 1}]", kind: api.LayoutDoesNotFit, words: "needs 2"},
		"a deployed machine":  {layout: static("198.19.0.11"), status: maas.Deployed, kind: api.MachineInUse, words: "is Deployed"},
		"wiping one":          {status: maas.Deployed, recommission: true, kind: api.MachineInUse, words: "is Deployed"},
		"a dead BMC":          {hardware: rack.KillBMC, recommission: true, kind: api.BMCUnreachable, words: "BMC"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			if c.hardware != nil {
				w.Rack.Update(1, c.hardware)
			}
			if c.status == "" {
				c.status = maas.Ready
			}
			seedNode(w, c.status)
			w.MAAS.SeedDevice("printer", "02:00:00:00:00:99", "198.19.0.99")
			in := &api.ConfigureInput{Machine: "node01"}
			if c.layout != "" {
				in = configuration(t, c.layout)
			}
			in.Recommission = c.recommission
			report := w.Run(in)
			harness.Expect(t, report, api.Refused, c.kind)
			assert.Contains(t, report.Error.Message+report.Error.Hint, c.words)
			assert.Empty(t, w.Writes(0))
		})
	}
}

func TestConfigureDoesNotRepeatACreateWhoseReplyWasLost(t *testing.T) {
	for _, call := range []string{callLink, "POST nodes/{id}/blockdevices/{id}/partitions/"} {
		t.Run(call, func(t *testing.T) {
			w := newWorld(t)
			seedNode(w, maas.Ready)
			w.Tap.Once(call, wire.LoseReply)
			harness.Expect(t, w.Run(configuration(t, `interfaces: [{match: {mac: "52:54:00:01:00:01"}, links: [{subnet: 198.19.0.0/16, mode: auto}]}],
				disks: [{match: {largest: true}, partitions: [{size: 1GB}]}]`)), api.Done)
			assert.Len(t, row(w, "node01").Interface(rack.MAC(1, 1)).Links, 1)
			assert.Len(t, row(w, "node01").Disk("S1-1").Partitions, 1)
		})
	}
}

// meanwhile has something happen just before the first call of that name.
func meanwhile(w *harness.World, call string, happen func()) {
	happened := false
	w.Tap.Decide(func(c wire.Call) wire.Fate {
		if c.Name == call && !happened {
			happened = true
			happen()
		}
		return wire.Deliver
	})
}

func TestConfigureUndoesWhenAnAddressIsTakenMidRun(t *testing.T) {
	w := newWorld(t)
	before := seedNode(w, maas.Ready)
	meanwhile(w, callLink, func() {
		w.MAAS.SeedDevice("printer", "02:00:00:00:00:99", "198.19.0.11")
		assert.NoError(t, w.MAAS.ByHand("node01", http.MethodPut, "nodes/{id}/interfaces/eno2/", "", url.Values{"mtu": {"4000"}}))
	})
	harness.Expect(t, w.Run(exampleConfiguration(t, "configure.yaml")), api.RolledBack, api.AddressTaken)
	before.Config.Interfaces[1].MTU = 4000
	assert.Equal(t, before.Config, row(w, "node01").Config, "the undo leaves someone else's change to another NIC")
}

func TestConfigureStopsWhenSomeoneAllocatesTheMachine(t *testing.T) {
	w := newWorld(t)
	before := seedNode(w, maas.Ready)
	meanwhile(w, callLink, func() { assert.NoError(t, w.MAAS.Do("node01", "allocate")) })
	run := w.Start(exampleConfiguration(t, "configure.yaml"))
	report := run.Wait()
	harness.Expect(t, report, api.Stuck, api.ChangedMeanwhile)
	assert.Equal(t, []string{"the network of node01 may have some or all of this run's changes"}, report.Leftovers)

	require.NoError(t, w.MAAS.Do("node01", "release"))
	harness.Expect(t, run.Retry(), api.RolledBack)
	assert.Equal(t, before.Config, row(w, "node01").Config)
}

func configured(w *harness.World, name string) maas.Machine {
	seedNode(w, maas.Ready)
	harness.Expect(w.T, w.Run(exampleConfiguration(w.T, name)), api.Done)
	return row(w, "node01")
}

func TestRecommissionKeepsTheLayoutThroughRenames(t *testing.T) {
	w := newWorld(t)
	before := configured(w, "configure-stacked.yaml")
	w.Rack.Update(1, func(s *rack.Server) {
		s.Disks = append(s.Disks, rack.Disk{Serial: "NEW", Model: "M", Size: 100 * rack.GB})
	})
	report := w.Run(&api.ConfigureInput{Machine: "node01", Recommission: true})
	harness.Expect(t, report, api.Done)

	after := row(w, "node01")
	assert.Equal(t, before.Config.Interfaces, after.Config.Interfaces)
	assert.Subset(t, after.Config.Disks, before.Config.Disks)
	assert.Empty(t, w.MAAS.Violations())
	output := harness.Output[api.ConfigureOutput](t, report)
	assert.Len(t, output.Hardware.Renamed, 4)
	assert.Contains(t, output.Hardware.Renamed, api.Hardware{Kind: "nic", ID: rack.MAC(1, 0), Name: "eno2", OldName: "eno1"})
	assert.Equal(t, []api.Hardware{{Kind: "disk", ID: "NEW", Name: after.Disk("NEW").Name}}, output.Hardware.New)
	assert.Nil(t, output.SavedLayout)

	given := exampleConfiguration(t, "configure.yaml")
	given.Recommission = true
	harness.Expect(t, w.Run(given), api.Done)
	assertExampleLayout(w)
	assert.Equal(t, 2, row(w, "node01").Commissionings)
}

func TestRecommissionSticksWithTheSavedLayout(t *testing.T) {
	for name, c := range map[string]struct {
		faults maas.Faults
		lost   bool
		kind   api.ErrorType
	}{
		"commissioning fails":                   {faults: maas.Faults{CommissioningFails: true}, kind: api.CommissioningFailed},
		"power-on fails, and it is Ready again": {faults: maas.Faults{PowerOnFails: true}, kind: api.BMCUnreachable},
		"the same, and the reply is lost":       {faults: maas.Faults{PowerOnFails: true}, lost: true, kind: api.BMCUnreachable},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			before := configured(w, "configure.yaml")
			if w.MAAS.SetFaults(1, c.faults); c.lost {
				w.Tap.Once(callCommission, wire.LoseReply)
			}
			run := w.Start(&api.ConfigureInput{Machine: "node01", Recommission: true})
			report := run.Wait()
			harness.Expect(t, report, api.Stuck, c.kind)
			assert.Contains(t, report.Leftovers[0], "saved_layout")
			assert.Equal(t, api.IP("198.19.0.11"), harness.Output[api.ConfigureOutput](t, report).SavedLayout.Interfaces[0].Links[0].IPAddress)

			w.MAAS.SetFaults(1, maas.Faults{})
			harness.Expect(t, run.Retry(), api.Done)
			assert.Equal(t, before.Config, row(w, "node01").Config)
		})
	}
}

func TestARecommissionThatSomeoneAbortsIsNotDone(t *testing.T) {
	w := newWorld(t)
	seedNode(w, maas.Ready)
	w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
	run := w.Start(&api.ConfigureInput{Machine: "node01", Recommission: true})
	run.UntilWaitingFor("finish commissioning")
	require.NoError(t, w.MAAS.Do("node01", "abort"))
	harness.Expect(t, run.Wait(), api.Stuck, api.CommissioningFailed)
}

func TestRecommissionSticksWhenHardwareIsGone(t *testing.T) {
	stick := func(t *testing.T) (*harness.World, *harness.Run, []rack.Disk) {
		w := newWorld(t)
		configured(w, "configure.yaml")
		disks := w.Rack.Server(1).Disks
		w.Rack.Update(1, rack.RemoveDisk("S1-1"))
		run := w.Start(&api.ConfigureInput{Machine: "node01", Recommission: true})
		report := run.Wait()
		harness.Expect(t, report, api.Stuck, api.HardwareGone)
		assert.Equal(t, []api.Hardware{{Kind: "disk", ID: "S1-1", Name: "sdb"}}, harness.Output[api.ConfigureOutput](t, report).Hardware.Gone)
		return w, run, disks
	}
	t.Run("retry finds it once it is back", func(t *testing.T) {
		w, run, disks := stick(t)
		w.Rack.Update(1, func(s *rack.Server) { s.Disks = disks })
		harness.Expect(t, run.Retry(), api.Done)
		assertExampleLayout(w)
	})
	t.Run("a new run applies the saved layout without it", func(t *testing.T) {
		w, run, _ := stick(t)
		saved := harness.Output[api.ConfigureOutput](t, run.Abandon()).SavedLayout
		saved.Disks = saved.Disks[:1]
		harness.Expect(t, w.Run(&api.ConfigureInput{Machine: "node01", Layout: saved}), api.Done)
		assertExampleLayout(w)
	})
}

func TestCLIExportAndDriftReport(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	configured(w, "configure-stacked.yaml")
	require.NoError(t, w.MAAS.Do("node01", "deploy"))
	harness.Eventually(t, "it is deployed", func() bool { return row(w, "node01").Status == maas.Deployed })
	require.NoError(t, w.MAAS.Do("node01", "lock"))
	calls := len(w.Tap.Calls())

	exported := sh.Run("machine", "export", "node01").Expect(0).Stdout
	assert.Contains(t, exported, "match: {serial: S1-0}")
	assert.True(t, json.Valid([]byte(sh.Run("machine", "export", "node01", "--json").Expect(0).Stdout)))
	file := sh.File("node01.yaml", exported)
	sh.Run("machine", "configure", "-f", file, "--yes").Expect(0, "unchanged")

	file = sh.File("node01.yaml", strings.Replace(exported, "/scratch", "/data", 1))
	sh.Run("machine", "configure", "-f", file, "--check").Expect(api.ExitDrift, "~ disk S1-1 partition 2: mount at /data", "Deployed and locked")
	sh.Run("machine", "configure", "-f", file, "--yes").Expect(api.ExitRefused)
	sh.Run("machine", "export", "node1").Expect(api.ExitRefused, "the nearest names are node01")
	assert.Empty(t, w.Writes(calls))
}
