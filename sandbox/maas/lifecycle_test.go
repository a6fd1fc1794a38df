package maas_test

import (
	"testing"

	"github.com/canonical/gomaasclient/entity"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
)

func TestDeployLockAndRelease(t *testing.T) {
	s := newSite(t)
	before := s.Seed(maas.Seed{Server: 1, Status: maas.Ready})
	id := before.SystemID
	call(s.api.Machines.Allocate(&entity.MachineAllocateParams{SystemID: id, AgentName: "me"})).ok(t)
	call(s.api.Machines.Allocate(&entity.MachineAllocateParams{SystemID: id})).refused(t, 409, "No machine with system ID")
	call(s.api.Machine.Deploy(id, &entity.MachineDeployParams{DistroSeries: "warty"})).refused(t, 400, "distro_series")
	call(s.api.Machine.Deploy(id, &entity.MachineDeployParams{DistroSeries: "jammy", UserData: "aGVsbG8="})).ok(t)
	m := s.await(id, maas.Deployed)
	require.Equal(t, "hello", m.UserData)
	require.NotEmpty(t, m.Interface(rack.MAC(1, 0)).Links[0].IP)

	require.NoError(t, s.Do(id, "lock"))
	call(s.api.Machine.Release(id, &entity.MachineReleaseParams{})).refused(t, 403, "")
	call(s.api.Machine.Unlock(id, "")).ok(t)
	call(s.api.Machine.Release(id, &entity.MachineReleaseParams{})).ok(t)
	require.Equal(t, before.Interfaces, s.await(id, maas.Ready).Interfaces)
	require.False(t, s.rack.Server(1).On)

	call(s.api.Machine.Release(id, &entity.MachineReleaseParams{Erase: true})).ok(t)
	require.Equal(t, maas.Ready, s.machine(id).Status, "releasing a Ready machine erases nothing")
	require.True(t, s.rack.Server(1).Disks[0].HasData)
}

func TestRefusedDeployRollsItsAllocationBack(t *testing.T) {
	s := newSite(t)
	id := s.Seed(maas.Seed{Server: 1, Status: maas.Ready}).SystemID
	s.layout(id, "blank")
	before := s.machine(id)
	call(s.api.Machine.Deploy(id, &entity.MachineDeployParams{})).refused(t, 400, "Mount the root '/' filesystem")
	require.Equal(t, before, s.machine(id))
}

func TestRecommissionChangesEveryName(t *testing.T) {
	s := newSite(t)
	first := s.Seed(maas.Seed{Server: 1, Status: maas.Ready})
	id, before := first.SystemID, first
	for range 3 {
		call(s.api.Machine.Commission(id, &entity.MachineCommissionParams{TestingScripts: "none"})).ok(t)
		after := s.await(id, maas.Ready)
		require.Equal(t, first.Config, after.Config)
		for _, old := range before.Interfaces {
			require.NotEqual(t, old.Name, after.Interface(old.Key).Name)
		}
		require.Equal(t, before.Disk("S1-0").Name, after.Disk("S1-1").Name)
		require.Equal(t, before.Disk("S1-0").ID, after.Disk("S1-0").ID)
		before = after
	}
	require.NotEqual(t, first.Interface(rack.MAC(1, 0)).ID, before.Interface(rack.MAC(1, 0)).ID, "a swap of names re-creates a NIC")

	s.rack.Update(1, rack.RemoveDisk("S1-0"), rack.RemoveNIC(rack.MAC(1, 1)))
	require.NoError(t, s.Do(id, "commission"))
	after := s.await(id, maas.Ready)
	require.Len(t, after.Interfaces, 1)
	require.Len(t, after.Disks, 1)
	require.True(t, after.Disk("S1-1").Boot)
}

func TestFailedPowerOnLeavesReadyWithNothing(t *testing.T) {
	s := newSite(t)
	id := s.Seed(maas.Seed{Server: 1, Status: maas.Ready}).SystemID
	s.SetFaults(1, maas.Faults{PowerOnFails: true})
	call(s.api.Machine.GetPowerState(id)).ok(t)
	call(s.api.Machine.Commission(id, &entity.MachineCommissionParams{})).refused(t, 500, "ExitError: exit status 1")
	m := s.machine(id)
	require.Equal(t, maas.Ready, m.Status)
	require.Empty(t, m.Interface(rack.MAC(1, 0)).Links)
	require.Empty(t, m.Disk("S1-0").Partitions)
}

func TestForbiddenCallsAreCarriedOutAndListed(t *testing.T) {
	s := newSite(t)
	m := s.Seed(maas.Seed{Server: 1, Status: maas.Ready})
	id, card := m.SystemID, m.Interface(rack.MAC(1, 1)).ID
	bridge := call(s.api.NetworkInterfaces.CreateBridge(id, &entity.NetworkInterfaceBridgeParams{Name: "br0", Parents: []int{card}})).ok(t)
	require.NoError(t, s.api.NetworkInterface.Delete(id, bridge.ID))
	require.Empty(t, s.Violations())

	require.NoError(t, s.api.NetworkInterface.Delete(id, card))
	require.NoError(t, s.api.BlockDevice.Delete(id, m.Disk("S1-1").ID))
	call(s.api.BlockDevice.Update(id, m.Disk("S1-0").ID, &entity.BlockDeviceParams{Serial: "other"})).ok(t)
	require.Len(t, s.machine(id).Interfaces, 1)
	require.Equal(t, "other", s.machine(id).Disks[0].Key)
	require.NoError(t, s.api.Machine.RestoreNetworkingConfiguration(id))
	require.Equal(t, []string{
		"DELETE nodes/{id}/interfaces/{id}/ on server-1: deletes physical NIC 52:54:00:01:00:01",
		"DELETE nodes/{id}/blockdevices/{id}/ on server-1: deletes physical disk sdb",
		"PUT nodes/{id}/blockdevices/{id}/ on server-1: overwrites serial of physical disk sda",
		"POST machines/{id}/ restore_networking_configuration on server-1: replays the last hardware report",
	}, s.Violations())
}
