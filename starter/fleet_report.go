package starter

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/starter/view"
)

func (a *app) fleetReport() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use: "report ID", Short: "Print a row for each machine of a fleet, as CSV or JSON", Args: cobra.ExactArgs(1),
		Example: "  slipway fleet report run-fleet/enroll-rack1 > rack1-report.csv",
		RunE: func(command *cobra.Command, args []string) error {
			return a.connected(command.Context(), connection{}, func(ctx context.Context, s *session) error {
				o, err := s.find(ctx, args[0])
				if err != nil {
					return err
				}
				if o.report.Workflow != api.RunFleet {
					return api.Errorf(api.InvalidInput, "%s is no fleet", args[0]).WithHint("see it with `slipway status %s`", text.Shell(args[0]))
				}
				rows, err := s.fleetRows(ctx, o)
				if err != nil {
					return err
				}
				return view.WriteMachines(a.Stdout, rows, a.json)
			})
		},
	})
}

// checkReportFile finds out before the run whether the report can be written after it.
func checkReportFile(path string, inputs ...string) error {
	if extension := strings.ToLower(filepath.Ext(path)); extension != ".csv" && extension != ".json" {
		return api.Errorf(api.InvalidInput, "--report %s: the name must end in .csv or .json, which chooses the format", path)
	}
	there, missing := os.Stat(path)
	for _, input := range inputs {
		if read, err := os.Stat(input); err == nil && missing == nil && os.SameFile(read, there) {
			return api.Errorf(api.InvalidInput, "--report would overwrite %s; choose another name", input)
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return api.Errorf(api.InvalidInput, "--report: %v", err)
	}
	if _ = file.Close(); missing != nil {
		return os.Remove(path)
	}
	return nil
}

// saveFleetReport only warns of a failure, so that the fleet's own report is still shown.
func (s *session) saveFleetReport(ctx context.Context, progress *view.Progress, o *observation, path string) (saved bool) {
	var written bytes.Buffer
	rows, err := s.fleetRows(ctx, o)
	if err == nil {
		err = view.WriteMachines(&written, rows, strings.EqualFold(filepath.Ext(path), ".json"))
	}
	if err == nil {
		err = os.WriteFile(path, written.Bytes(), 0o600)
	}
	if progress.Close(); err != nil {
		s.err.Warning(fmt.Sprintf("%s could not be written: %v\n`slipway fleet report %s` prints it", path, err, text.Shell(o.report.ID)))
	}
	return err == nil
}

// fleetRows starts from the plan and asks each machine's own run, so the fleet need not carry their results.
func (s *session) fleetRows(ctx context.Context, o *observation) ([]view.Machine, error) {
	stored := &runs.Client{Temporal: s.Client}
	fleet, err := stored.ReadFleet(ctx, o.report, o.runID)
	if err != nil {
		return nil, err
	}
	planned, err := stored.PlannedRows(ctx, fleet)
	if err != nil {
		return nil, err
	}
	rows := make([]view.Machine, len(planned))
	var withRuns []*view.Machine
	// Until the fleet may begin, the plan is all there is to say.
	onlyPlanned := fleet.Output.Plans != "" && (o.report.Outcome == api.Planned || o.awaitsApproval())
	for i, plan := range planned {
		if rows[i] = view.MachineOf(plan); plan.Outcome == api.Planned && !onlyPlanned {
			rows[i].Outcome, withRuns = view.NotStarted, append(withRuns, &rows[i])
		}
	}
	fill := func(ctx context.Context, row *view.Machine) (found bool, err error) {
		member, err := s.observeWhole(ctx, fleet.MachineRunID(row.Machine), "")
		if api.IsType(err, api.NotFound) {
			return false, nil
		}
		if err == nil {
			row.Fill(member.report, member.open)
		}
		return err == nil, err
	}
	started := max(len(withRuns)-fleet.Output.NotStarted, 0)
	// The count is behind if the fleet has lost its window. Rows start in order.
	for _, row := range withRuns[started:] {
		if found, err := fill(ctx, row); err != nil {
			return nil, err
		} else if !found {
			break
		}
	}
	asking, ctx := errgroup.WithContext(ctx)
	asking.SetLimit(8)
	for _, row := range withRuns[:started] {
		asking.Go(func() error {
			row.Outcome = view.Unknown
			_, err := fill(ctx, row)
			return err
		})
	}
	return rows, asking.Wait()
}
