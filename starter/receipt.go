package starter

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/starter/view"
	"github.com/slipway-dev/slipway/worker/receipts"
	"github.com/slipway-dev/slipway/worker/session"
)

func (a *app) receipt() *cobra.Command {
	command := a.jsonFlag(&cobra.Command{
		Use: "receipt NAME...", Short: "Show what a decommission did to each disk, when, and on whose word", Args: cobra.MinimumNArgs(1),
		Long: "Show what a decommission did to each disk, when, and on whose word.\n" +
			"NAME is a hostname, a system ID, a MAC, the serial of the chassis or of a disk, or the ID of a run or a fleet.",
		Example: "  slipway receipt node01\n  slipway receipt run-fleet/decommission-rack1 --report rack1.html",
	})
	path := command.Flags().String("report", "", "also write the receipts to `FILE`, as HTML, CSV or JSON by its name")
	command.RunE = func(command *cobra.Command, names []string) error {
		format := strings.ToLower(filepath.Ext(*path))
		if command.Flags().Changed("report") && !slices.Contains([]string{".html", ".csv", ".json"}, format) {
			return api.Errorf(api.InvalidInput, "--report %s: the name must end in .html, .csv or .json, which chooses the format", *path)
		}
		for i := range names {
			if names[i] = strings.TrimSpace(names[i]); names[i] == "" {
				return api.Errorf(api.InvalidInput, "a NAME is empty; give a hostname, a serial or a fleet's ID")
			}
		}
		found, err := a.findReceipts(command.Context(), names)
		for _, gap := range found.Gaps {
			a.err.Warning(gap)
		}
		if err != nil {
			return err
		}
		if a.json {
			a.out.JSON(found)
		} else {
			a.out.Receipts(found)
		}
		if *path == "" {
			return nil
		}
		return a.saveReceipts(found, *path, format)
	}
	return command
}

// findReceipts does without Temporal if it must, since receipts are to outlive it.
func (a *app) findReceipts(ctx context.Context, names []string) (found api.Receipts, err error) {
	settings, err := session.LoadSettings(a.Getenv)
	if err != nil {
		return found, err
	}
	noSession, err := a.withRuns(ctx, func(ctx context.Context, s *session.Session) (err error) {
		found, err = s.Receipts.Find(ctx, names)
		return err
	})
	if noSession != nil {
		found, err = receipts.NewArchive(settings.ReceiptDir(), nil).Find(ctx, names)
		found.Gaps = append(found.Gaps, fmt.Sprintf("only the saved receipts were searched: %v", noSession))
	}
	if settings.ReceiptDir() == "" {
		found.Gaps = append(found.Gaps, "only the runs that Temporal still keeps were searched; set receipt_dir or SLIPWAY_RECEIPT_DIR, here and for the workers")
	}
	return found, err
}

func (a *app) saveReceipts(found api.Receipts, path, format string) (err error) {
	var written bytes.Buffer
	switch format {
	case ".html":
		err = view.WriteReceiptPage(&written, found)
	case ".csv":
		err = view.WriteReceipts(&written, found)
	default:
		view.NewPrinter(&written, a.Getenv).JSON(found)
	}
	if err == nil {
		err = os.WriteFile(path, written.Bytes(), 0o600)
	}
	if err != nil {
		a.err.Failure(api.Errorf(api.Internal, "--report: %v", err))
		return exit(api.ExitNoOutcome)
	}
	return nil
}
