package starter

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/starter/view"
)

func (a *app) fleetReport() *cobra.Command {
	command := a.runCommand("report", "Print a row for each machine of a fleet, as CSV or JSON",
		func(ctx context.Context, _ *connection, run *client.Run) error {
			rows, err := run.Machines(ctx)
			if err != nil {
				return err
			}
			return view.WriteMachines(a.Stdout, rows, a.json)
		})
	command.Example = "  slipway fleet report run-fleet/enroll-rack1 > rack1-report.csv"
	return command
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
	_ = file.Close()
	if missing != nil {
		return os.Remove(path)
	}
	return nil
}

// saveFleetReport only warns of a failure, so that the fleet's own report is still shown.
func (a *app) saveFleetReport(ctx context.Context, run *client.Run, path string) (saved bool) {
	var written bytes.Buffer
	rows, err := run.Machines(ctx)
	if err == nil {
		err = view.WriteMachines(&written, rows, strings.EqualFold(filepath.Ext(path), ".json"))
	}
	if err == nil {
		err = os.WriteFile(path, written.Bytes(), 0o600)
	}
	if err != nil {
		a.err.Warning(fmt.Sprintf("%s could not be written: %v\n`slipway fleet report %s` prints it", path, err, text.Shell(run.Status().ID)))
	}
	return err == nil
}
