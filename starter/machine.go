package starter

import (
	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/workflows"
)

func (a *app) machine() *cobra.Command {
	return group("machine", "Enroll machines in MAAS",
		a.start(verb{
			workflow: workflows.Enroll,
			use:      "enroll [HOSTNAME]", short: "Add a machine to MAAS and commission it",
			example: "  slipway machine enroll -f examples/enroll.yaml\n" +
				"  slipway machine enroll node01 --mac 52:54:00:00:00:01 --power-type ipmi \\\n" +
				"    --power-address 198.18.0.1 --power-user admin --power-pass-secret BMC",
			args: "hostname",
			flags: []flag{
				{field: "hostname"},
				{field: "pxe_mac_address", name: "mac"},
				{field: "power_type"},
				{field: "power_parameters.power_address", usage: "the BMC's address"},
				{field: "power_parameters.power_user", usage: "the BMC's user"},
				{field: "power_parameters.power_pass.secret", name: "power-pass-secret", usage: "read the BMC's password from SLIPWAY_SECRET_`NAME`"},
				{field: "architecture"},
				{field: "zone"},
				{field: "pool"},
				{field: "domain"},
				{field: "tags", name: "tag"},
				{field: "commissioning.skip_bmc_config"},
				{field: "adopt"},
				{field: "keep_on_failure"},
			},
		}),
	)
}
