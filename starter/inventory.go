package starter

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/starter/view"
	"github.com/slipway-dev/slipway/worker/audit"
	"github.com/slipway-dev/slipway/worker/inventory"
	"github.com/slipway-dev/slipway/worker/session"
)

// readEverywhere makes a command read the systems of every connection. Its body gets the file of --report.
func (a *app) readEverywhere(command *cobra.Command, body func(ctx context.Context, reader *inventory.Reader, report reportFile, args []string) error) *cobra.Command {
	path := command.Flags().String("report", "", "also write the answer to `FILE`, as CSV or JSON by its name")
	command.RunE = func(command *cobra.Command, args []string) error {
		if command.Flags().Changed("report") {
			if err := checkReportFile(*path); err != nil {
				return err
			}
		}
		settings, err := session.LoadSettings(a.Getenv)
		if err != nil {
			return err
		}
		connections := settings.Connections()
		defer connections.Close()
		reader, err := inventory.NewReader(settings, connections)
		if err != nil {
			return err
		}
		return body(command.Context(), reader, reportFile(*path), args)
	}
	return a.jsonFlag(command)
}

// reportFile is empty if none is asked for.
type reportFile string

func (f reportFile) isCSV() bool { return strings.EqualFold(filepath.Ext(string(f)), ".csv") }

// answer prints a value, and saves it unless it is incomplete: a file that lacks machines must not become a fleet's list.
func answer[T any](a *app, value T, report reportFile, incomplete error, print func(T), writeCSV func(io.Writer, T) error) error {
	if a.json {
		a.out.JSON(value)
	} else {
		print(value)
	}
	if failure := api.AsError(incomplete); failure != nil {
		if report != "" {
			failure.Message += ", so " + string(report) + " was not written"
		}
		a.err.Failure(failure)
		return exit(api.ExitRefused)
	}
	if report == "" {
		return nil
	}
	var written bytes.Buffer
	var err error
	if report.isCSV() {
		err = writeCSV(&written, value)
	} else {
		view.NewPrinter(&written, a.Getenv).JSON(value)
	}
	if err == nil {
		err = os.WriteFile(string(report), written.Bytes(), 0o600)
	}
	if err != nil {
		a.err.Failure(api.Errorf(api.Internal, "--report: %v", err))
		return exit(api.ExitNoOutcome)
	}
	return nil
}

// withRuns calls read in a session. It returns why there is none apart from read's own error, since the systems can be shown without.
func (a *app) withRuns(ctx context.Context, read func(context.Context, *session.Session) error) (noSession, err error) {
	opened := false
	err = a.connected(ctx, session.Options{}, func(ctx context.Context, c *connection) error {
		opened = true
		return read(ctx, c.Session)
	})
	if opened || errors.Is(err, errSignalled) {
		return nil, err
	}
	return err, nil
}

func (a *app) machineList() *cobra.Command {
	var filter inventory.Filter
	command := &cobra.Command{
		Use: "list", Short: "List the machines of MAAS with their nodes, and the nodes that match no machine", Args: cobra.NoArgs,
		Example: "  slipway machine list --system nomad --status deployed\n  slipway machine list --zone rack1 --report rack1.csv",
	}
	lists := []struct {
		name   string
		values *[]string
		usage  string
	}{
		{"zone", &filter.Zones, "only machines in one of these zones"},
		{"pool", &filter.Pools, "only machines in one of these pools"},
		{"tag", &filter.Tags, "only machines with all of these tags"},
		{"status", &filter.Statuses, "only machines with one of these statuses in MAAS, such as ready"},
		{"system", &filter.Systems, "only what is a node of nomad, talos or kubernetes"},
		{"cluster", &filter.Clusters, "only what is a node of one of these connections, or Talos clusters by name"},
	}
	for _, list := range lists {
		command.Flags().StringSliceVar(list.values, list.name, nil, list.usage)
	}
	command.Flags().BoolVar(&filter.Unmatched, "unmatched", false, "only the nodes that match no machine")
	return a.readEverywhere(command, func(ctx context.Context, reader *inventory.Reader, report reportFile, _ []string) error {
		for _, list := range lists {
			if command.Flags().Changed(list.name) && (len(*list.values) == 0 || slices.Contains(*list.values, "")) {
				return errEmptyFlag(list.name)
			}
		}
		if filter.Unmatched && report.isCSV() {
			return api.Errorf(api.InvalidInput, "--report: a CSV lists machines, and --unmatched shows none; name a .json file")
		}
		listing, err := reader.List(ctx, filter)
		if err != nil {
			return err
		}
		a.err.Unreachable(listing.Unreachable)
		return answer(a, listing, report, listing.Incomplete(), a.out.Inventory, func(w io.Writer, l inventory.Listing) error {
			return view.WriteInventory(w, l.Machines)
		})
	})
}

func (a *app) machineShow() *cobra.Command {
	return a.readEverywhere(&cobra.Command{
		Use: "show NAME", Short: "Show a machine's hardware, addresses, nodes, workloads, volumes and runs", Args: cobra.ExactArgs(1),
		Long:    "Show a machine's hardware, addresses, nodes, workloads, volumes and runs.\nNAME is a hostname, a system ID, a MAC, or the serial of the chassis or of a disk.",
		Example: "  slipway machine show w-3\n  slipway machine show SN0007 --json",
	}, func(ctx context.Context, reader *inventory.Reader, report reportFile, args []string) error {
		if report.isCSV() {
			return api.Errorf(api.InvalidInput, "--report: a machine's details do not fit a CSV; name a .json file")
		}
		detail, err := reader.Show(ctx, args[0])
		if err != nil {
			return err
		}
		noSession, err := a.withRuns(ctx, func(ctx context.Context, s *session.Session) error {
			detail.AddRuns(ctx, s)
			return ctx.Err()
		})
		if err != nil {
			return err
		}
		if noSession != nil {
			detail.WithoutRuns(noSession)
		}
		a.err.Unreachable(detail.Unreachable)
		return answer(a, detail, report, detail.Incomplete(), a.out.Detail, nil)
	})
}

func (a *app) audit() *cobra.Command {
	return a.readEverywhere(&cobra.Command{
		Use: "audit", Short: "Find what other tools and dead runs have left, with the commands that mend it", Args: cobra.NoArgs,
		Long: "Find what other tools and dead runs have left, with the commands that mend it.\nIt changes nothing, and exits 7 if it finds anything.",
	}, func(ctx context.Context, reader *inventory.Reader, report reportFile, _ []string) error {
		var found audit.Report
		noSession, err := a.withRuns(ctx, func(ctx context.Context, s *session.Session) (err error) {
			found, err = audit.Auditor{Reader: reader, Session: s}.Run(ctx)
			return err
		})
		if noSession != nil {
			found, err = audit.Auditor{Reader: reader, NoSession: noSession}.Run(ctx)
		}
		if err == nil && len(found.Findings)+len(reader.Connections.Open) == 0 {
			err = reader.RequireAny() // an audit of nothing is no clean bill
		}
		if none := reader.RequireAny(); err == nil && none != nil {
			a.err.Warning("only runs were audited: " + api.AsError(none).Message)
		}
		if err == nil {
			err = answer(a, found, report, nil, a.out.Findings, view.WriteFindings)
		}
		if err == nil && len(found.Findings) > 0 {
			return exit(api.ExitDrift)
		}
		return err
	})
}
