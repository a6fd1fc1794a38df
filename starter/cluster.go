package starter

import (
	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/workflows"
)

func (a *app) cluster() *cobra.Command {
	return group("cluster", "Shrink, grow or destroy a Talos cluster, or replace a node",
		a.start(verb{
			workflow: workflows.ScaleDown,
			use:      "scale-down [NODE...]", short: "Drain nodes, take them out of etcd and Kubernetes, and wipe them",
			example: "  slipway cluster scale-down w-3 cp-3\n  slipway cluster scale-down w-2 --allow-dead",
			args:    "nodes",
			flags: []flag{
				{field: "nodes", name: "node"},
				{field: "allow_dead"}, {field: "allow_local_data"}, {field: "allow_unmanaged_pods"},
				{field: "allow_volume_loss"}, {field: "allow_degraded_storage"},
				{field: "missing_ok"}, {field: "parallel"}, {field: "wipe_timeout"},
				{field: "wipe_data_disks"}, {field: "self_configuring"},
			},
		}),
		a.start(verb{
			workflow: workflows.ScaleUp,
			use:      "scale-up [ADDRESS...]", short: "Configure machines in maintenance mode, and wait until they have joined",
			example: "  slipway cluster scale-up 198.19.250.13 --config-file worker.yaml\n  slipway cluster scale-up -f examples/scale-up.yaml",
			args:    "nodes",
			flags: []flag{
				{field: "config", name: "config-file", usage: "read the machine config from `FILE`", fromFile: true},
				{field: "config.secret", name: "config-secret", usage: "have the worker read the machine config from its secret `NAME`"},
				{field: "parallel"}, {field: "allow_installed"},
			},
		}),
		a.start(verb{
			workflow: workflows.Replace,
			use:      "replace [NODE] --with ADDRESS", short: "Swap a node for a spare that waits in maintenance mode",
			example: "  slipway cluster replace cp-2 --with 198.19.250.21 --config-file controlplane.yaml --allow-dead",
			args:    "node",
			flags: []flag{
				{field: "with"},
				{field: "config", name: "config-file", usage: "read the spare's machine config from `FILE`", fromFile: true},
				{field: "config.secret", name: "config-secret", usage: "have the worker read it from its secret `NAME`"},
				{field: "allow_dead"}, {field: "allow_local_data"}, {field: "allow_unmanaged_pods"},
				{field: "allow_volume_loss"}, {field: "allow_degraded_storage"}, {field: "allow_installed"},
				{field: "missing_ok"}, {field: "wipe_timeout"}, {field: "wipe_data_disks"}, {field: "self_configuring"},
			},
		}),
		a.start(verb{
			workflow: workflows.Destroy,
			use:      "destroy --confirm NAME", short: "Wipe every machine of the cluster, the last control plane included",
			example: "  slipway cluster destroy --confirm sandbox",
			flags: []flag{
				{field: "confirm"}, {field: "nodes", name: "node"}, {field: "allow_dead"},
				{field: "missing_ok"}, {field: "parallel"}, {field: "wipe_timeout"},
				{field: "wipe_data_disks"}, {field: "self_configuring"},
			},
		}),
	)
}
