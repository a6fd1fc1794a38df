package maas

import (
	"slices"
	"strings"
)

// This file is the whole list of what the comparison with the recordings leaves out.
// IDs, UUIDs, disk paths and the addresses and passwords that MAAS picks may differ: see idTable.

// leftOutFields are matched against the end of a field's path.
var leftOutFields = strings.Fields(strings.Join([]string{
	// Not simulated, and slipway does not read them.
	`node.address_ttl node.bcaches node.cache_sets node.constraints_by_type node.cpu_speed node.disable_ipv4
	node.enable_kernel_crash_dump node.is_dpu node.last_sync node.netboot node.next_sync node.numanode_set node.owner_data node.parent
	node.special_filesystems node.status_action node.swap_size node.sync_interval node.virtualmachine_id
	cpu_test_status cpu_test_status_name interface_test_status interface_test_status_name memory_test_status memory_test_status_name
	network_test_status network_test_status_name other_test_status other_test_status_name storage_test_status storage_test_status_name
	firmware_version numa_node disk.storage_pool nic.product nic.sriov_max_vf nic.vendor
	subnet.active_discovery subnet.allow_dns subnet.allow_proxy subnet.description subnet.disabled_boot_architectures subnet.rdns_mode
	vlan.external_dhcp vlan.relay_vlan vlan.secondary_rack zone.description pool.description body.description
	authoritative is_default resource_record_count ttl comment body.defaults range.user body.owner body.interface_set is_container
	body.last_deployed body.platform body.supported_platforms body.title
	result.result result.script_id result.script_revision_id result.stderr result.suppressed
	script.apply_configured_networking script.description script.for_hardware script.hardware_type script.hardware_type_name script.history
	script.may_reboot script.packages script.parallel script.parallel_name script.parameters script.recommission script.results
	script.timeout script.title`,
	// Times.
	`created updated started ended starttime endtime runtime estimated_runtime last_ping`,
	// The make of the stand-in servers. Their serial and firmware version are compared.
	`node.cpu_count node.memory chassis_serial chassis_type chassis_vendor chassis_version cpu_model
	mainboard_firmware_date mainboard_firmware_vendor mainboard_product mainboard_serial mainboard_vendor mainboard_version
	system_family system_product system_sku system_vendor system_version`,
}, " "))

// leftOutEvents are DEBUG events whose order, and whether they came at all, the stand-in servers chose.
var leftOutEvents = []string{"Script result", "Node status event"}

// fromStandIn is true of what the stand-in for the script runner printed, and of
// the parameters that MAAS gives its own commissioning and test scripts.
func fromStandIn(table, key string, result object) bool {
	name := at[string](result, "name")
	return table == "result" && name != wipeScript && name != "fw-update" && name != installLog &&
		slices.Contains([]string{"output", "stdout", "parameters"}, key)
}

// leftOutExchanges leave out some fields of the exchanges from first to last, or else all of them.
var leftOutExchanges = []struct {
	scenario    string
	first, last int
	fields, why string
}{
	{"configure-stacked", 91, 111, "", "They read layouts made by runs that were not recorded."},
	{"enroll-duplicates", 8, 8, `node.architecture node.distro_series node.osystem node.hardware_info node.hardware_uuid node.owner node.power_state
		node.power_type node.service_set node.version commissioning_status commissioning_status_name testing_status testing_status_name
		current_commissioning_result_id current_installation_result_id current_testing_result_id`, "Of a controller slipway reads only the name and type."},
	{"configure-stacked", 115, 117, "", "They read a machine after another scenario changed it."},
	{"release-redeploy", 4, 4, "", "The recorded release script reboots the machine, which a simulated one never does."},
	{"scripts", 8, 8, "node.status_message", "The stand-in server boots from the network once more after its failed test."},
}

func leftOutOf(scenario string, index int) (fields map[string]bool, whole bool) {
	names := leftOutFields
	for _, e := range leftOutExchanges {
		if e.scenario == scenario && e.first <= index && index <= e.last {
			names, whole = slices.Concat(names, strings.Fields(e.fields)), whole || e.fields == ""
		}
	}
	fields = map[string]bool{}
	for _, name := range names {
		fields[name] = true
	}
	return fields, whole
}
