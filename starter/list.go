package starter

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/slipway-dev/slipway/starter/view"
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
	var openOnly bool
	command := a.jsonFlag(&cobra.Command{
		Use: "list", Short: "List runs, the open ones first", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.connected(command.Context(), connection{}, func(ctx context.Context, s *session) error {
				query := "WorkflowType IN ('" + strings.Join(workflows.Names(), "', '") + "')"
				if openOnly {
					query += " AND ExecutionStatus = 'Running'"
				}
				listing, err := s.listRuns(ctx, query, limit)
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
	command.Flags().IntVar(&limit, "limit", 50, "show at most this many runs; 0 for all")
	command.Flags().BoolVar(&openOnly, "open", false, "show only runs that have not ended")
	return command
}

func (s *session) listRuns(ctx context.Context, query string, limit int) (view.Listing, error) {
	listing := view.Listing{Runs: []view.Run{}}
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: query, PageSize: 200}
	for {
		page, err := s.Client.ListWorkflow(ctx, request)
		if err != nil {
			return listing, fmt.Errorf("list the runs: %w", err)
		}
		for _, info := range page.GetExecutions() {
			if listing.More = limit > 0 && len(listing.Runs) == limit; listing.More {
				return listing, nil
			}
			o := observed(info)
			if o.open {
				// The index lags, the more so if the engine stopped right after the run.
				if fresh, err := s.observe(ctx, o.report.ID, o.runID); err == nil {
					o = fresh
				}
			}
			listing.Runs = append(listing.Runs, view.Run{
				ID: o.report.ID, Workflow: o.report.Workflow, Outcome: o.report.Outcome, Open: o.open, Started: o.started,
				Waiting: o.report.Waiting, Error: o.report.Error, Leftovers: o.report.Leftovers,
			})
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.GetNextPageToken()) == 0 {
			return listing, nil
		}
	}
}
