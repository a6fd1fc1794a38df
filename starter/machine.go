package starter

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/workflows"
)

// decommissionFlags are those that make sense for many machines too.
var decommissionFlags = []flag{
	{field: "erase", notEmpty: true}, {field: "keep_record"}, {field: "record_only"}, {field: "allow_deployed"}, {field: "missing_ok"},
	{field: "release_scripts", name: "release-script"},
	{field: "evacuate"},
	{field: "evacuate.deadline", needsParent: true},
	{field: "evacuate.allow_only_controller", needsParent: true},
	{field: "evacuate.allow_unplaced", needsParent: true},
	{field: "evacuate.allow_dead", needsParent: true, usage: "go ahead although the node does not answer; it is powered off through MAAS first"},
	{field: "evacuate.allow_local_data", needsParent: true},
	{field: "evacuate.allow_volume_loss", needsParent: true},
	{field: "evacuate.allow_degraded_storage", needsParent: true},
	{field: "evacuate.allow_unmanaged_pods", needsParent: true},
	{field: "evacuate.wipe_timeout", needsParent: true},
	{field: "evacuate.wipe_data_disks", needsParent: true},
	{field: "evacuate.self_configuring", needsParent: true},
	{field: "allow_namesake"}, {field: "allow_unchecked_erase"},
}

// deployOptions are the flags of a deployment, beside the one that names the system.
var deployOptions = []flag{
	{field: "deploy.hwe_kernel", notEmpty: true}, {field: "deploy.min_hwe_kernel", notEmpty: true},
	{field: "deploy.user_data.secret", name: "user-data-secret", notEmpty: true, usage: "read cloud-init user data from the secret `NAME`"},
	{field: "deploy.user_data", name: "user-data", fromFile: true, usage: "read cloud-init user data from a `FILE`"},
	{field: "deploy.ephemeral"}, {field: "deploy.enable_hw_sync"},
	{field: "join.system", name: "join", notEmpty: true, orTrue: true, usage: "end only once the machine is a working node of this `SYSTEM`: nomad, kubernetes, or true for the only one"},
	{field: "join.connection", name: "join-connection", needsParent: true}, {field: "join.timeout", name: "join-timeout", needsParent: true},
	{field: "allow_namesake"},
}

var deployFlags = slices.Concat([]flag{
	{field: "deploy.distro_series", notEmpty: true}, {field: "reinstall"}, {field: "release_scripts", name: "release-script"},
}, deployOptions)

// updateFlags are those that make sense for many machines too, and that a fleet does not use to pick them.
var updateFlags = []flag{
	{field: "remove_tags", name: "remove-tag", adds: true}, {field: "domain", notEmpty: true}, {field: "min_hwe_kernel", notEmpty: true},
	{field: "power_type", notEmpty: true},
	{field: "power_parameters.power_user", notEmpty: true, usage: "the BMC's user"},
	{field: "power_parameters.power_pass.secret", name: "power-pass-secret", notEmpty: true, usage: "read the BMC's password from SLIPWAY_SECRET_`NAME`"},
	powerParameterFlag, powerSecretFlag,
	{field: "allow_node_rename"},
}

func (a *app) machine() *cobra.Command {
	return group("machine", "List, enroll, change, deploy and decommission machines in MAAS",
		a.start(verb{
			workflow: workflows.Enroll,
			use:      "enroll [HOSTNAME]", short: "Add a machine to MAAS and commission it",
			example: "  slipway machine enroll -f examples/enroll.yaml\n" +
				"  slipway machine enroll node01 --mac 52:54:00:00:00:01 --power-type ipmi \\\n" +
				"    --power-address 198.18.0.1 --power-user admin --power-pass-secret BMC",
			args: "hostname",
			flags: slices.Concat([]flag{
				{field: "hostname"},
				{field: "pxe_mac_address", name: "mac"},
				{field: "serial", notEmpty: true},
				{field: "power_type"},
				{field: "power_parameters.power_address", usage: "the BMC's address"},
				{field: "power_parameters.power_user", usage: "the BMC's user"},
				{field: "power_parameters.power_pass.secret", name: "power-pass-secret", usage: "read the BMC's password from SLIPWAY_SECRET_`NAME`"},
				powerParameterFlag, powerSecretFlag,
				{field: "architecture"},
				{field: "zone"},
				{field: "pool"},
				{field: "domain"},
				{field: "tags", name: "tag"},
				{field: "commissioning.skip_bmc_config"},
				{field: "adopt"},
				{field: "allow_powered_on"},
				{field: "keep_on_failure"},
				{field: "deploy.distro_series", name: "deploy", notEmpty: true, usage: "install this operating `SYSTEM`, such as noble, which overwrites the disks"},
			}, deployOptions),
		}),
		a.start(verb{
			workflow: workflows.Configure,
			use:      "configure [MACHINE]", short: "Converge a machine on a layout, or commission it again",
			example: "  slipway machine configure -f examples/configure.yaml\n" +
				"  slipway machine configure -f examples/configure.yaml --check\n" +
				"  slipway machine configure node01 --recommission",
			args:  "machine",
			flags: []flag{{field: "machine"}, {field: "recommission"}, {field: "commissioning.skip_bmc_config"}},
		}),
		a.start(verb{
			workflow: workflows.Update,
			use:      "update [MACHINE]", short: "Change a machine's name, zone, pool, domain, tags or power settings in MAAS",
			example: "  slipway machine update node01 --new-hostname web1 --tag web\n" +
				"  slipway machine update node01 --power-user admin --power-pass-secret BMC",
			args: "machine",
			flags: slices.Concat([]flag{
				{field: "machine"}, {field: "new_hostname", notEmpty: true}, {field: "zone", notEmpty: true}, {field: "pool", notEmpty: true},
				{field: "tags", name: "tag", adds: true}, {field: "power_parameters.power_address", notEmpty: true, usage: "the BMC's address"},
			}, updateFlags),
		}),
		a.start(verb{
			workflow: workflows.Deploy,
			use:      "deploy [MACHINE]", short: "Install an operating system on a machine, or install it again",
			example: "  slipway machine deploy node01 --distro-series noble --user-data cloud-init.yaml --join nomad\n" +
				"  slipway machine deploy node01 --reinstall",
			args:  "machine",
			flags: slices.Concat([]flag{{field: "machine"}}, deployFlags),
		}),
		a.start(verb{
			workflow: workflows.Decommission,
			use:      "decommission [MACHINE]", short: "Release a machine, erase it, power it off and delete its record",
			example: "  slipway machine decommission node01 --allow-deployed --erase secure\n" +
				"  slipway machine decommission w-3 --evacuate",
			args:  "machine",
			flags: slices.Concat([]flag{{field: "machine"}}, decommissionFlags, []flag{{field: "evacuate.node", needsParent: true, notEmpty: true}}),
		}),
		a.machineList(), a.machineShow(), a.export(),
	)
}

func (a *app) export() *cobra.Command {
	command := a.jsonFlag(&cobra.Command{
		Use: "export MACHINE", Short: "Print a machine's configuration as a file for `machine configure`", Args: cobra.ExactArgs(1),
		Example: "  slipway machine export node01 > node01.yaml",
	})
	return direct(a, command, maas.System, func(ctx context.Context, client *maas.Client, args []string) error {
		exported, notes, err := client.Export(ctx, args[0])
		if err != nil {
			return err
		}
		for _, note := range notes {
			a.err.Warning(note)
		}
		if a.json {
			a.out.JSON(exported)
			return nil
		}
		return a.out.YAML(exported)
	})
}
