package talos

import (
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDataDisksAreOnlyTheMachinesOwn(t *testing.T) {
	s := storage{system: "/dev/md0", disks: []block.DiskSpec{
		{DevPath: "/dev/md0", Size: 1, SecondaryDisks: []string{"sda", "sdb"}},
		{DevPath: "/dev/sda", Size: 1}, {DevPath: "/dev/sdb", Size: 1},
		{DevPath: "/dev/sdc", Size: 1, Transport: "iscsi"},
		{DevPath: "/dev/sdd", Size: 1, Transport: "fc"},
		{DevPath: "/dev/sde", Transport: "usb"},
		{DevPath: "/dev/rbd0", Size: 1}, {DevPath: "/dev/dm-0", Size: 1}, {DevPath: "/dev/sr0", Size: 1, CDROM: true},
		{DevPath: "/dev/nvme0n1", Size: 1, BusPath: "/virtual/nvme-fabrics/ctl"},
		{DevPath: "/dev/nvme1n1", Size: 1, BusPath: "/pci0000:00/0000:00:01.0", Serial: "OWN"},
	}}
	disks, spared := s.dataDisks()
	assert.Equal(t, []Disk{{Device: "/dev/nvme1n1", Size: 1, ID: "OWN"}}, disks)
	assert.Len(t, spared, 2)
}

func TestDisksWithOneSerialAreFoundOnlyTogether(t *testing.T) {
	s := storage{disks: []block.DiskSpec{{DevPath: "/dev/sdb", Serial: "0"}, {DevPath: "/dev/sdc", Serial: "0"}}}
	planned := []Disk{diskOf(s.disks[0]), diskOf(s.disks[1])}
	devices, missing := s.locate(planned)
	require.Nil(t, missing)
	assert.Equal(t, []string{"/dev/sdb", "/dev/sdc"}, devices)

	devices, missing = s.locate(planned[:1])
	assert.NotNil(t, missing)
	assert.Empty(t, devices)
}
