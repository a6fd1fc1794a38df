package starter

import (
	"context"
	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/starter/view"
)

func (a *app) status() *cobra.Command {
	var earlier int
	command := a.runCommand("status", "Show a run's report, without resuming it", func(ctx context.Context, c *connection, run *client.Run) (err error) {
		if earlier < 0 {
			return api.Errorf(api.InvalidInput, "--earlier is negative; give 1 for the run before the latest")
		}
		if earlier > 0 {
			if run, err = run.Earlier(ctx, earlier); err != nil {
				return err
			}
		}
		status := run.Status()
		if err := c.Runs.Examine(ctx, &status); err != nil {
			return err
		}
		status.Report = c.Runs.NamePeople(ctx, status)
		c.noteUILink(status)
		if a.json {
			a.out.JSON(view.StatusOf(status))
		} else {
			a.out.Status(status)
		}
		return nil
	})
	command.Flags().IntVar(&earlier, "earlier", 0, "show the `N`th run before the latest that had this ID")
	return command
}
