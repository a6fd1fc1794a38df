package starter

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/starter/view"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/workflows"
)

func (a *app) status() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use: "status ID", Short: "Show a run's report, without resuming it", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.connected(command.Context(), connection{}, func(ctx context.Context, s *session) error {
				o, err := s.find(ctx, args[0])
				if err != nil {
					return err
				}
				s.nameTheUnnamed(ctx, o)
				if link := s.link(args[0], o.runID); link != "" {
					a.err.Note("Web UI: %s", link)
				}
				if a.json {
					a.out.JSON(o.report)
				} else {
					a.out.Status(o.report, o.trouble)
				}
				return nil
			})
		},
	})
}

func (a *app) list() *cobra.Command {
	var limit int
	var filter worker.Filter
	var outcomes []string
	command := a.jsonFlag(&cobra.Command{
		Use: "list", Short: "List runs, the open ones first", Args: cobra.NoArgs,
		Example: "  slipway list --outcome stuck,abandoned\n  slipway list --resource node01 --workflow EnrollMachine",
		RunE: func(command *cobra.Command, _ []string) (err error) {
			for _, name := range []string{"outcome", "resource", "workflow"} {
				if values, _ := command.Flags().GetStringSlice(name); command.Flags().Changed(name) && strings.TrimSpace(strings.Join(values, "")) == "" {
					return api.Errorf(api.InvalidInput, "--%s is empty; give it a value, or leave it out", name)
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
			return a.connected(command.Context(), connection{}, func(ctx context.Context, s *session) error {
				listing, err := s.listRuns(ctx, filter, limit)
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

func (s *session) listRuns(ctx context.Context, filter worker.Filter, limit int) (view.Listing, error) {
	listing := view.Listing{Runs: []view.Run{}}
	for info, err := range s.Runs(ctx, filter) {
		if err != nil {
			return listing, err
		}
		o := observed(info)
		if o.open {
			// The index lags, the more so if the engine stopped right after the run.
			if fresh, err := s.observe(ctx, o.report.ID, o.runID); err == nil {
				o = fresh
			}
		}
		if filter.Open && !o.open || len(filter.Outcomes) > 0 && !slices.Contains(filter.Outcomes, o.report.Outcome) {
			continue
		}
		if listing.More = limit > 0 && len(listing.Runs) == limit; listing.More {
			break
		}
		listing.Runs = append(listing.Runs, view.Run{
			ID: o.report.ID, Workflow: o.report.Workflow, Outcome: o.report.Outcome, Open: o.open, Started: o.started, People: o.report.People,
			Waiting: o.report.Waiting, Error: o.report.Error, Leftovers: o.report.Leftovers,
		})
	}
	return listing, nil
}
