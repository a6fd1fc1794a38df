package starter

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/starter/view"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/session"
	"github.com/slipway-dev/slipway/workflows"
)

func (a *app) list() *cobra.Command {
	var limit int
	var all bool
	var filter worker.Filter
	var outcomes []string
	command := a.jsonFlag(&cobra.Command{
		Use: "list", Short: "List runs, the open ones first", Args: cobra.NoArgs,
		Example: "  slipway list --outcome stuck,abandoned\n  slipway list --resource node01 --workflow EnrollMachine",
		RunE: func(command *cobra.Command, _ []string) (err error) {
			for _, name := range []string{"outcome", "resource", "workflow"} {
				values, _ := command.Flags().GetStringSlice(name)
				if command.Flags().Changed(name) && strings.TrimSpace(strings.Join(values, "")) == "" {
					return errEmptyFlag(name)
				}
			}
			if limit < 0 {
				return api.Errorf(api.InvalidInput, "--limit is negative; give a number of runs, or 0 for all")
			}
			if filter.Outcomes, err = choose("outcome", outcomes, api.Outcomes()); err != nil {
				return err
			}
			if filter.Workflows, err = choose("workflow", filter.Workflows, workflows.Names()); err != nil {
				return err
			}
			return a.connected(command.Context(), session.Options{}, func(ctx context.Context, c *connection) error {
				listing, err := c.listRuns(ctx, filter, limit, all)
				if err != nil {
					return err
				}
				if a.json {
					a.out.JSON(listing)
				} else {
					a.out.Runs(listing)
				}
				return nil
			})
		},
	})
	flags := command.Flags()
	flags.IntVar(&limit, "limit", 50, "show at most this many runs; 0 for all")
	flags.BoolVar(&all, "all", false, "also show dry runs, and the runs of a fleet's machines")
	flags.BoolVar(&filter.Open, "open", false, "show only runs that have not ended")
	flags.StringSliceVar(&outcomes, "outcome", nil, "show only runs with one of these outcomes, such as stuck")
	flags.StringSliceVar(&filter.Resources, "resource", nil, "show only runs about one of these machines, nodes, volumes or contracts")
	flags.StringSliceVar(&filter.Workflows, "workflow", nil, "show only runs of one of these workflows, such as EnrollMachine")
	return command
}

// choose finds what was typed among the known names, whatever its case, hyphens and underscores.
func choose[Name ~string](flag string, typed []string, known []Name) ([]Name, error) {
	names := make([]string, len(known))
	for i, name := range known {
		names[i] = string(name)
	}
	bare := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	var chosen []Name
	for _, word := range typed {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(bare(name), bare(word)) })
		if i < 0 {
			return nil, api.Errorf(api.InvalidInput, "--%s: there is no %[1]s %q; %s", flag, word, text.Suggest(word, names))
		}
		chosen = append(chosen, known[i])
	}
	return chosen, nil
}

// isAskedFor is false for a dry run or a fleet's machine, unless the filter points at it.
func isAskedFor(run client.Status, filter worker.Filter) bool {
	if run.IsDryRun() {
		return slices.Contains(filter.Outcomes, api.Planned)
	}
	return run.Fleet == "" || len(filter.Outcomes)+len(filter.Resources)+len(filter.Workflows) > 0
}

func (c *connection) listRuns(ctx context.Context, filter worker.Filter, limit int, all bool) (view.Listing, error) {
	listing := view.Listing{Runs: []view.Run{}}
	var shown []*client.Status
	for info, err := range c.Search(ctx, filter) {
		if err != nil {
			return listing, err
		}
		run := client.StatusOf(info)
		if run.Open {
			// The index lags, the more so if the engine stopped right after the run.
			if fresh, err := c.Runs.Describe(ctx, run.ID, run.RunID); err == nil {
				run = fresh
			}
		}
		otherOutcome := len(filter.Outcomes) > 0 && !slices.Contains(filter.Outcomes, run.Outcome)
		if filter.Open && !run.Open || otherOutcome {
			continue
		}
		if !all && !isAskedFor(run, filter) {
			listing.Hidden++
			continue
		}
		if limit > 0 && len(shown) == limit {
			listing.More = true
			break
		}
		run.StartedBy = c.Runs.StartedBy(ctx, run)
		shown = append(shown, &run)
	}
	err := c.Runs.Examine(ctx, shown...)
	for _, run := range shown {
		listing.Runs = append(listing.Runs, view.RunOf(*run))
	}
	return listing, err
}
