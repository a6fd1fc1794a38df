package rack

import (
	"fmt"
	"slices"
)

// The account that every BMC leaves the factory with.
const (
	BMCUser     = "admin"
	BMCPassword = "sandbox-bmc-pass"
)

// GB is the unit that disks are sold in.
const GB int64 = 1_000_000_000

// Firmware is how a server boots.
type Firmware string

// The kinds of firmware.
const (
	UEFI   Firmware = "uefi"
	Legacy Firmware = "legacy"
)

// Erasure is a way to wipe a disk.
type Erasure string

// The ways to wipe a disk. NotErased also holds once a disk is written again.
const (
	NotErased   Erasure = ""
	QuickErase  Erasure = "quick"
	SecureErase Erasure = "secure"
	FullErase   Erasure = "full"
)

// Server is one physical or virtual machine. The Rack hands out copies.
type Server struct {
	// Index counts from 1 and never changes.
	Index int
	// Name is set on cluster nodes only.
	Name   string
	UUID   string
	Serial string
	// FirmwareVersion is the mainboard's.
	FirmwareVersion string
	Firmware        Firmware
	NICs            []NIC
	Disks           []Disk
	BMC             BMC
	On              bool
	// fromNetwork is set only on the way to the announcement.
	fromNetwork bool
}

// NIC is a network card.
type NIC struct {
	// MAC is in lower case, with colons.
	MAC string
	// PXE marks the card that the server boots from.
	PXE bool
	// Carrier is true when a cable is plugged in.
	Carrier bool
	// DHCP is true when the card gets a lease from the site, as the PXE card
	// always does. Without a lease nothing shows which network it is on.
	DHCP bool
	// Speed is the most that the card can do, in Mbit/s. It is 0 for a virtual card, which does not say.
	Speed int
	// PortSpeed is that of the switch port, if it is the slower of the two.
	PortSpeed int
}

// Disk is a drive.
type Disk struct {
	Serial string
	Model  string
	Size   int64
	// RPM is 0 for a solid-state drive.
	RPM int
	// ReadOnly drives are left out of a wipe without a word.
	ReadOnly bool
	HasData  bool
	Erased   Erasure
}

// BMC is whatever switches a server on and off.
type BMC struct {
	// Type is a MAAS power type, such as "ipmi" or "manual".
	Type string
	// Address is a bare host. It is data and is never dialled.
	Address string
	// Instance tells apart the servers behind one address.
	Instance string
	MAC      string
	User     string
	Password string
	// MAASPassword opens the account "maas", once commissioning has made it.
	MAASPassword string
	// Dead is true when the BMC does not answer.
	Dead bool
}

// PXEMAC returns the MAC that the server boots from, or "" if it has none.
func (s Server) PXEMAC() string {
	for _, nic := range s.NICs {
		if nic.PXE {
			return nic.MAC
		}
	}
	return ""
}

// Named makes a server a cluster node.
func Named(name string) func(*Server) {
	return func(s *Server) { s.Name = name }
}

// PoweredBy gives a server a BMC of another power type.
func PoweredBy(powerType string) func(*Server) {
	return func(s *Server) {
		s.BMC.Type, s.BMC.Instance = powerType, ""
		switch {
		case slices.Contains([]string{"virsh", "lxd", "proxmox", "vmware", "nova"}, powerType):
			s.BMC.Instance = fmt.Sprintf("vm-%d", s.Index)
		case !slices.Contains([]string{"ipmi", "redfish", "amt", "openbmc", "wedge", "webhook", "manual"}, powerType):
			s.BMC.Instance = fmt.Sprint(s.Index) // an outlet, a blade or a partition
		}
	}
}

// MAC returns the MAC of a standard server's nth card; card 0 boots by PXE.
func MAC(index, n int) string {
	return fmt.Sprintf("52:54:00:%02x:%02x:%02x", n, index>>8, index&0xff)
}

func standard(index int) Server {
	return Server{
		Index:           index,
		UUID:            fmt.Sprintf("5a4db0c5-0000-4000-8000-%012x", index),
		Serial:          fmt.Sprintf("SN%04d", index),
		FirmwareVersion: "1.0",
		Firmware:        UEFI,
		NICs: []NIC{
			{MAC: MAC(index, 0), PXE: true, Carrier: true, DHCP: true, Speed: 10_000},
			{MAC: MAC(index, 1), Carrier: true, Speed: 10_000},
		},
		Disks: []Disk{
			{Serial: fmt.Sprintf("S%d-0", index), Model: "Sandbox SSD", Size: 64 * GB},
			{Serial: fmt.Sprintf("S%d-1", index), Model: "Sandbox HDD", Size: 128 * GB, RPM: 7200},
		},
		BMC: BMC{
			Type:     "ipmi",
			Address:  fmt.Sprintf("198.18.%d.%d", index>>8, index&0xff),
			MAC:      MAC(index, 9),
			User:     BMCUser,
			Password: BMCPassword,
		},
	}
}

func (s Server) clone() Server {
	s.NICs, s.Disks = slices.Clone(s.NICs), slices.Clone(s.Disks)
	return s
}
