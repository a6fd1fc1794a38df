package starter

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/workflows"
)

// maintainFlags are those of one node and of a roll.
var maintainFlags = []flag{
	{field: "reboot"}, {field: "upgrade", usage: "upgrade Talos to this `VERSION`, such as v1.13.10, or to this installer image", notEmpty: true},
	{field: "reinstall"}, {field: "task", usage: "run the task of this `NAME` from the worker's config", notEmpty: true}, {field: "hold"},
	{field: "reinstall.distro_series", usage: "in a reinstall, the operating system; the one that it has if not given", needsParent: true, notEmpty: true},
	{field: "reinstall.hwe_kernel", needsParent: true, notEmpty: true},
	{field: "reinstall.user_data", usage: "in a reinstall, read cloud-init user data from `FILE`", fromFile: true, needsParent: true},
	{field: "soak"}, {field: "return_timeout"}, {field: "max_unavailable", notEmpty: true}, {field: "window", notEmpty: true}, {field: "system", notEmpty: true},
	{field: "deadline"}, {field: "keep_system_jobs"}, {field: "allow_only_controller"}, {field: "allow_unplaced"},
	{field: "allow_local_data"}, {field: "allow_unmanaged_pods"}, {field: "allow_degraded_storage"},
	{field: "allow_etcd_outage"}, {field: "allow_schematic_change"}, {field: "allow_downgrade"},
	{field: "allow_volume_loss"}, {field: "allow_unchecked_erase"}, {field: "allow_dead"},
}

func (a *app) node() *cobra.Command {
	return group("node", "Reboot, upgrade, reinstall, repair or drain a node",
		a.start(verb{
			workflow: workflows.Maintain,
			use:      "maintain [NODE]", short: "Drain a node, work on it, prove that it is back, and return it",
			example: "  slipway node maintain w-1 --reboot\n  slipway node maintain cp-1 --upgrade v1.13.10\n  slipway node maintain n-1 --hold",
			args:    "node",
			flags:   append(slices.Clone(maintainFlags), flag{field: "maas_machine", notEmpty: true}),
		}),
		a.start(verb{
			workflow: workflows.DrainNode,
			use:      "drain [NODE]", short: "Empty a Nomad client or a Kubernetes node without stranding its volumes",
			example: "  slipway node drain n-1 --deadline 10m\n  slipway node drain 5f2c81d0 --purge\n  slipway node drain w-1",
			args:    "node",
			flags: []flag{
				{field: "deadline"}, {field: "keep_system_jobs"}, {field: "allow_only_controller"}, {field: "allow_unplaced"},
				{field: "allow_local_data"}, {field: "allow_unmanaged_pods"},
				{field: "purge"}, {field: "missing_ok"}, {field: "system", notEmpty: true},
			},
		}),
		a.start(verb{
			workflow: workflows.Return,
			use:      "return [NODE]", short: "Put a node back in service that slipway has cordoned or drained",
			example: "  slipway node return w-1",
			args:    "node",
			flags:   []flag{{field: "system", notEmpty: true}},
		}),
	)
}
