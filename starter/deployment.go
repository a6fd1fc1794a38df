package starter

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/activities/zos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows"
)

func (a *app) deployment() *cobra.Command {
	return group("deployment", "Update and inspect ThreeFold ZOS deployments",
		a.start(verb{
			workflow: workflows.UpdateDeployment,
			use:      "update [CONTRACT]", short: "Change, add and remove workloads, and see what happened to each",
			example: "  slipway deployment update -f examples/update-deployment.yaml\n  slipway deployment update 100 --remove vm1",
			args:    "contract_id",
			flags: []flag{
				{field: "contract_id"}, {field: "remove"}, {field: "description"}, {field: "metadata"},
				{field: "allow_data_loss"}, {field: "allow_queued_job"}, {field: "missing_ok"},
			},
		}),
		a.showDeployment(), a.updateTwin(),
	)
}

func (a *app) showDeployment() *cobra.Command {
	command := a.jsonFlag(&cobra.Command{Use: "show CONTRACT", Short: "Show a deployment's workloads, with secrets masked", Args: cobra.ExactArgs(1)})
	return direct(a, command, zos.System, func(ctx context.Context, client *zos.Client, args []string) error {
		contract, err := strconv.ParseUint(args[0], 10, 64)
		if err != nil {
			return api.Errorf(api.InvalidInput, "%q is not a contract's ID; write digits only", args[0])
		}
		shown, err := client.Show(ctx, contract)
		if err != nil {
			return err
		}
		if !shown.Settled {
			a.err.Warning(fmt.Sprintf("nothing shows that the node has run version %d", shown.Version))
		}
		if a.json {
			a.out.JSON(shown)
			return nil
		}
		a.out.Heading("Deployment %d, version %d, on node %d (ZOS %s) %s", contract, shown.Version, shown.NodeID, shown.NodeVersion, shown.Description)
		rows := [][]string{{"NAME", "TYPE", "VERSION", "STATE", "DESCRIPTION", "MESSAGE"}}
		for _, w := range shown.Workloads {
			rows = append(rows, []string{w.Name, w.Type, fmt.Sprint(w.Version), w.State, w.Description, w.Message})
		}
		a.out.Table(rows)
		return nil
	})
}

func (a *app) updateTwin() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use: "update-twin", Short: "Give the twin on the chain the relay and key that slipway uses", Args: cobra.NoArgs,
		Long: "Give the twin on the chain the relay and key that slipway uses.\nOther programs that use the twin may be cut off, or may change it back.",
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "go ahead without asking")
	return direct(a, command, zos.System, func(ctx context.Context, client *zos.Client, _ []string) error {
		change, err := client.CompareTwin(ctx)
		if err != nil {
			return err
		}
		if !change.Needed() {
			a.err.Note("Twin %d is as slipway needs it.", change.TwinID)
			return nil
		}
		a.err.Warning(change.String() + "; rewriting it can cut off other programs that use it")
		switch a.consentBy(yes) {
		case consentMissing:
			return api.Errorf(api.InvalidInput, "there is no terminal to ask at").WithHint("pass --yes to rewrite the twin")
		case consentAsked:
			if !<-a.confirm() {
				return api.Errorf(api.NotApproved, "the twin was left as it is")
			}
		default:
		}
		return client.UpdateTwin(ctx, change)
	})
}
