package starter

import (
	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/workflows"
)

func (a *app) volume() *cobra.Command {
	return group("volume", "Delete Nomad CSI volumes",
		a.start(verb{
			workflow: workflows.DeleteVolumes,
			use:      "delete [VOLUME...]", short: "Delete CSI volumes once they have detached",
			example: "  slipway volume delete my-volume --stop-job web\n" +
				"  slipway volume delete --job db --snapshot --purge-jobs",
			args: "volumes",
			flags: []flag{
				{field: "namespace", notEmpty: true},
				{field: "stop_jobs", name: "stop-job"},
				{field: "job"},
				{field: "snapshot"},
				{field: "purge_jobs"},
				{field: "detach_only"},
				{field: "missing_ok"},
			},
		}),
	)
}

func (a *app) node() *cobra.Command {
	return group("node", "Drain Nomad clients",
		a.start(verb{
			workflow: workflows.DrainNode,
			use:      "drain [NODE]", short: "Empty a Nomad client without stranding its volumes",
			example: "  slipway node drain n-1 --deadline 10m\n" +
				"  slipway node drain 5f2c81d0 --purge",
			args: "node",
			flags: []flag{
				{field: "deadline"},
				{field: "keep_system_jobs"},
				{field: "allow_only_controller"},
				{field: "allow_unplaced"},
				{field: "purge"},
				{field: "missing_ok"},
			},
		}),
	)
}
