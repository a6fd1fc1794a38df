package maas_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

func (s *site) release(id, query string) {
	params, err := url.ParseQuery(query)
	require.NoError(s.t, err)
	require.NoError(s.t, s.ByHand(id, http.MethodPost, "machines/{id}/", "release", params))
}

func TestErase(t *testing.T) {
	frozen, broken := maas.Faults{NoSecureErase: true}, maas.Faults{DiskUnwritable: true}
	for name, c := range map[string]struct {
		ask         string
		faults      maas.Faults
		forced      bool
		during, end maas.Status
		second      rack.Erasure
	}{
		"erase alone is secure":  {"erase=true", maas.Faults{}, false, maas.DiskErasing, maas.Ready, rack.SecureErase},
		"both false is quick":    {"erase=true&secure_erase=false&quick_erase=false", frozen, false, maas.DiskErasing, maas.Ready, rack.QuickErase},
		"the name alone zeroes":  {"scripts=wipe-disks", maas.Faults{}, false, maas.DiskErasing, maas.Ready, rack.FullErase},
		"name and tag zero":      {"scripts=wipe-disks,wipe", maas.Faults{}, false, maas.Releasing, maas.Ready, rack.FullErase},
		"quick":                  {"erase=true&quick_erase=true&secure_erase=false", maas.Faults{}, false, maas.DiskErasing, maas.Ready, rack.QuickErase},
		"secure to zeros":        {"secure_erase=true", frozen, false, maas.DiskErasing, maas.Ready, rack.FullErase},
		"secure to quick":        {"secure_erase=true&quick_erase=true", frozen, false, maas.DiskErasing, maas.Ready, rack.QuickErase},
		"forced":                 {"", maas.Faults{}, true, maas.DiskErasing, maas.Ready, rack.SecureErase},
		"forced never zeroes":    {"secure_erase=true", frozen, true, maas.Releasing, maas.Ready, rack.QuickErase},
		"failed":                 {"erase=true", maas.Faults{EraseFails: true}, false, maas.DiskErasing, maas.FailedDiskErasing, rack.NotErased},
		"failed with two names":  {"erase=true&scripts=wipe", maas.Faults{EraseFails: true}, false, maas.Releasing, maas.FailedReleasing, rack.NotErased},
		"quick passes bad disk":  {"quick_erase=true", broken, false, maas.DiskErasing, maas.Ready, rack.NotErased},
		"zeros fail on bad disk": {"scripts=wipe", broken, false, maas.Releasing, maas.FailedReleasing, rack.NotErased},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			id := s.Seed(maas.Seed{Server: 1, Status: maas.Deployed}).SystemID
			s.Configure(func(site *maas.Settings) { site.EraseOnRelease = c.forced })
			s.SetFaults(1, maas.Faults{EraseHangs: true})
			s.release(id, c.ask)
			require.Equal(t, c.during, s.machine(id).Status)
			s.SetFaults(1, c.faults)
			s.await(id, c.end)
			disk := s.rack.Server(1).Disks[1]
			require.Equal(t, c.second, disk.Erased)
			require.Equal(t, c.second == rack.NotErased, disk.HasData)
		})
	}
}

func TestATagRunsTheSitesScriptsAndAReadOnlyDiskKeepsItsData(t *testing.T) {
	s := newSite(t)
	s.SeedScript("shred-keys", maas.ReleaseScript, "wipe")
	id := s.Seed(maas.Seed{Server: 1, Status: maas.Deployed}).SystemID
	s.rack.Update(1, func(server *rack.Server) { server.Disks[1].ReadOnly = true })
	s.release(id, "quick_erase=true&scripts=wipe")
	require.Equal(t, []string{"shred-keys", "wipe-disks"}, s.await(id, maas.Ready).ReleaseScripts)
	require.False(t, s.rack.Server(1).Disks[0].HasData)
	require.True(t, s.rack.Server(1).Disks[1].HasData)
}

func TestReleaseOfSeveralMachines(t *testing.T) {
	s := newSite(t)
	ready := s.Seed(maas.Seed{Server: 1, Status: maas.Ready}).SystemID
	deployed := s.Seed(maas.Seed{Server: 2, Status: maas.Deployed}).SystemID
	fresh := s.Seed(maas.Seed{Server: 3}).SystemID
	call(0, s.api.Machines.Release([]string{deployed, fresh}, "")).refused(t, 409, "cannot be released")
	require.Equal(t, maas.Deployed, s.machine(deployed).Status)
	require.NoError(t, s.api.Machines.Release([]string{ready, deployed}, ""))
	s.await(deployed, maas.Ready)
	require.Equal(t, "SN0002", call(s.api.Machine.Get(deployed)).ok(t).HardwareInfo["chassis_serial"])
}
