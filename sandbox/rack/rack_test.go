package rack_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

func TestAddressesFollowTheIndex(t *testing.T) {
	s, ok := rack.New(10_000).ByMAC("52:54:00:01:27:10")
	require.True(t, ok)
	require.Equal(t, 10_000, s.Index)
	require.Equal(t, "52:54:00:00:27:10", s.PXEMAC())
	require.Equal(t, "198.18.39.16", s.BMC.Address)
	require.Equal(t, "S10000-1", s.Disks[1].Serial)
}

func TestLookupsFollowChanges(t *testing.T) {
	r := rack.New(1)
	r.Update(1, rack.Named("w-1"), rack.RemoveNIC(rack.MAC(1, 1)), rack.PoweredBy("virsh"))

	_, ok := r.ByMAC(rack.MAC(1, 1))
	require.False(t, ok)
	_, ok = r.ByBMC("198.18.0.1", "")
	require.False(t, ok)
	s, _ := r.ByBMC("198.18.0.1", "vm-1")
	require.Equal(t, "w-1", s.Name)

	s.Disks[0].Serial = "changed in a copy"
	s, _ = r.ByName("w-1")
	require.Equal(t, "S1-0", s.Disks[0].Serial)
}

func TestWatchersHearOfRealChangesInOrder(t *testing.T) {
	r := rack.New(2)
	heard := make(chan rack.PowerChange)
	defer r.Watch(func(c rack.PowerChange) { heard <- c })()

	r.PowerOn(1)
	r.PowerOn(1)
	r.PowerOff(2)
	r.PowerOff(1)

	require.Equal(t, rack.PowerChange{Index: 1, On: true}, <-heard)
	require.Equal(t, rack.PowerChange{Index: 1}, <-heard)
}
