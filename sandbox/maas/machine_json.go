package maas

import (
	"maps"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// nodeJSON is a device or a controller, or with machineJSON a machine.
type nodeJSON struct {
	SystemID     string    `json:"system_id"`
	Hostname     string    `json:"hostname"`
	FQDN         string    `json:"fqdn"`
	Description  string    `json:"description"`
	NodeType     nodeKind  `json:"node_type"`
	NodeTypeName string    `json:"node_type_name"`
	Owner        *string   `json:"owner"`
	Domain       namedJSON `json:"domain"`
	Zone         namedJSON `json:"zone"`
	TagNames     []string  `json:"tag_names"`
	IPAddresses  []string  `json:"ip_addresses"`
	Interfaces   []nicJSON `json:"interface_set"`
	URI          string    `json:"resource_uri"`
	*machineJSON
}

type machineJSON struct {
	Architecture  string     `json:"architecture"`
	Status        int        `json:"status"`
	StatusName    Status     `json:"status_name"`
	StatusMessage *string    `json:"status_message"`
	Error         string     `json:"error_description"`
	Locked        bool       `json:"locked"`
	Pool          namedJSON  `json:"pool"`
	Pod           *namedJSON `json:"pod"`
	PowerType     string     `json:"power_type"`
	PowerState    string     `json:"power_state"`
	OS            string     `json:"osystem"`
	Series        string     `json:"distro_series"`
	Kernel        *string    `json:"hwe_kernel"`
	MinKernel     string     `json:"min_hwe_kernel"`

	Ephemeral   bool              `json:"ephemeral_deploy"`
	HWSync      bool              `json:"enable_hw_sync"`
	Annotations map[string]string `json:"workload_annotations"`

	Hardware     hardwareJSON `json:"hardware_info"`
	HardwareUUID *string      `json:"hardware_uuid"`
	BootMethod   *string      `json:"bios_boot_method"`
	CPUCount     int          `json:"cpu_count"`
	Memory       int          `json:"memory"`
	Storage      float64      `json:"storage"`

	BootInterface *nicJSON `json:"boot_interface"`
	Gateways      struct {
		IPv4 gatewayJSON `json:"ipv4"`
		IPv6 gatewayJSON `json:"ipv6"`
	} `json:"default_gateways"`

	BootDisk      *diskJSON  `json:"boot_disk"`
	Disks         []diskJSON `json:"blockdevice_set"`
	PhysicalDisks []diskJSON `json:"physicalblockdevice_set"`
	VirtualDisks  []diskJSON `json:"virtualblockdevice_set"`
	RAIDs         []stubJSON `json:"raids"`
	VolumeGroups  []stubJSON `json:"volume_groups"`

	CommissioningID         *int         `json:"current_commissioning_result_id"`
	TestingID               *int         `json:"current_testing_result_id"`
	InstallationID          *int         `json:"current_installation_result_id"`
	CommissioningStatus     scriptStatus `json:"commissioning_status"`
	CommissioningStatusName string       `json:"commissioning_status_name"`
	TestingStatus           scriptStatus `json:"testing_status"`
	TestingStatusName       string       `json:"testing_status_name"`
}

type hardwareJSON struct {
	Vendor          string `json:"system_vendor"`
	Product         string `json:"system_product"`
	Serial          string `json:"system_serial"`
	ChassisSerial   string `json:"chassis_serial"`
	FirmwareVersion string `json:"mainboard_firmware_version"`
}

func renderHardware(report *rack.Server) hardwareJSON {
	if report == nil {
		const unknown = "Unknown"
		return hardwareJSON{unknown, unknown, unknown, unknown, unknown}
	}
	return hardwareJSON{"Sandbox", "Sandbox server", report.Serial, report.Serial, report.FirmwareVersion}
}

type gatewayJSON struct {
	IP     *string `json:"gateway_ip"`
	LinkID *int    `json:"link_id"`
}

// stubJSON points at an object that has to be read by itself.
type stubJSON struct {
	SystemID   string `json:"system_id"`
	ID         int    `json:"id"`
	Incomplete bool   `json:"__incomplete__"`
}

func (s *Server) renderNode(n *node) nodeJSON {
	out := nodeJSON{
		SystemID: n.id, Hostname: n.hostname, FQDN: n.fqdn(), Description: n.description,
		NodeType: n.kind, NodeTypeName: []string{"Machine", "Device", "Rack controller"}[n.kind],
		Owner: orNull(n.owner), Domain: domains.render(s, n.domain), Zone: zones.render(s, n.zone),
		TagNames: list(n.tags), IPAddresses: []string{}, Interfaces: each(n.nics, n.renderNIC),
		URI: uri("%s/%s/", []string{"machines", "devices", "rackcontrollers"}[n.kind], n.id),
	}
	for _, i := range n.nics {
		for _, l := range i.links {
			if l.ip.IsValid() {
				out.IPAddresses = append(out.IPAddresses, l.ip.String())
			}
		}
	}
	if len(out.IPAddresses) == 0 {
		// Without an address of its own, a machine shows the leases from its commissioning.
		out.IPAddresses = each(where(n.nics, func(i *nic) bool { return i.lease != nil }), func(i *nic) string { return i.leaseIP.String() })
	}
	if n.kind == machineNode {
		out.machineJSON = s.renderMachine(n)
	}
	return out
}

func (s *Server) renderMachine(n *node) *machineJSON {
	commissioning, testing := n.current(CommissioningScript), n.current(TestingScript)
	commissioned, tested := n.outcome(CommissioningScript), n.outcome(TestingScript)
	stub := func(g *group) stubJSON { return stubJSON{n.id, g.id, true} }
	m := &machineJSON{
		Architecture: n.architecture, Status: n.status.code(), StatusName: n.status,
		StatusMessage: orNull(n.statusMessage()), Error: n.errorText, Locked: n.locked,
		Pool: pools.render(s, n.pool), PowerType: n.powerType(), PowerState: n.powerState,
		OS: n.os, Series: n.series, Kernel: orNull(n.kernel), MinKernel: n.minKernel,
		Ephemeral: n.ephemeral, HWSync: n.hwSync, Annotations: map[string]string{}, Hardware: renderHardware(n.report), BootMethod: orNull(n.bootMethod),

		Disks: each(n.disks, n.renderDisk),
		RAIDs: each(where(n.groups, (*group).isRAID), stub), VolumeGroups: each(where(n.groups, (*group).isLVM), stub),

		CommissioningID: orNull(commissioning.id), TestingID: orNull(testing.id),
		InstallationID:      orNull(n.current(installationScript).id),
		CommissioningStatus: commissioned, CommissioningStatusName: scriptStatusNames[commissioned],
		TestingStatus: tested, TestingStatusName: scriptStatusNames[tested],
		PhysicalDisks: []diskJSON{}, VirtualDisks: []diskJSON{},
	}
	maps.Copy(m.Annotations, n.annotations)
	for i, d := range n.disks {
		if d.group != nil {
			m.VirtualDisks = append(m.VirtualDisks, m.Disks[i])
			continue
		}
		m.PhysicalDisks = append(m.PhysicalDisks, m.Disks[i])
		m.Storage += float64(d.size) / 1e6
		if d == n.bootDisk() {
			m.BootDisk = &m.Disks[i]
		}
	}
	if n.report != nil {
		m.HardwareUUID, m.CPUCount, m.Memory = &n.report.UUID, 8, 32768
	}
	if i := n.bootNIC(); i != nil {
		m.BootInterface = new(n.renderNIC(i))
	}
	if n.vmHostName() != "" {
		m.Pod = new(n.bmc.host.ref())
	}
	m.Gateways.IPv4 = gatewayJSON{orNull(n.gatewayIP(n.gateway4, true)), orNull(n.gateway4)}
	m.Gateways.IPv6 = gatewayJSON{orNull(n.gatewayIP(n.gateway6, false)), orNull(n.gateway6)}
	return m
}

func (n *node) fqdn() string { return n.hostname + "." + n.domain }

func (n *node) isUEFI() bool { return n.report != nil && n.report.Firmware == rack.UEFI }
