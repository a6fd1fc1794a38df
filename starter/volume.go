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
