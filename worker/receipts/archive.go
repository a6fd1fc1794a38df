package receipts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	sdkclient "go.temporal.io/sdk/client"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/worker/statedir"
	"github.com/slipway-dev/slipway/workflows/run"
)

// The subdirectories, each with a JSON file a run. A file is named by the run's ID alone, so no machine chooses a path.
const (
	machinesDir = "machines"
	fleetsDir   = "fleets"
)

// Archive is a directory of receipts, and the runs that Temporal still keeps.
type Archive struct {
	// dir is empty if there is no place for receipts.
	dir string
	// client and runs are nil without Temporal.
	client *client.Client
	runs   *runs.Client

	mu     sync.Mutex
	fleets map[string]api.ReceiptRun
}

// NewArchive takes a nil client if Temporal cannot be reached, and can then only find what is in the directory.
func NewArchive(dir string, temporal sdkclient.Client) *Archive {
	a := &Archive{dir: dir, fleets: map[string]api.ReceiptRun{}}
	if temporal != nil {
		a.client, a.runs = client.New(temporal, client.Options{}), &runs.Client{Temporal: temporal}
	}
	return a
}

// Keep is the activity that saves a run's receipt, over the one from when it was last stuck.
func (a *Archive) Keep(ctx context.Context, record run.Record) error {
	if a.dir == "" {
		return nil
	}
	if record.Report.Workflow == api.RunFleet {
		fleet, err := fleetOf(record)
		if err != nil {
			return err
		}
		a.nameFromHistory(ctx, &fleet.ReceiptRun)
		return save(filepath.Join(a.dir, fleetsDir), record.RunID, fleet)
	}
	receipt, err := machineOf(record)
	if err != nil {
		return err
	}
	a.name(ctx, &receipt)
	return save(filepath.Join(a.dir, machinesDir), record.RunID, receipt)
}

func save[T api.Receipt | api.FleetReceipt](dir, runID string, receipt T) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(text.InertJSON{Writer: &encoded})
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(receipt); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return statedir.Dir(dir).Write(runID+".json", []byte(encoded.String()))
}

// load returns the receipts of a subdirectory by run ID. One damaged file does not hide the others.
func load[T api.Receipt | api.FleetReceipt](dir, kind string) (receipts map[string]T, gaps []string) {
	receipts = map[string]T{}
	if dir == "" {
		return receipts, nil
	}
	entries, err := os.ReadDir(filepath.Join(dir, kind))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		gaps = append(gaps, fmt.Sprintf("the saved receipts cannot be read: %v", err))
	}
	for _, entry := range entries {
		runID, isReceipt := strings.CutSuffix(entry.Name(), ".json")
		if !isReceipt {
			continue
		}
		var receipt T
		if err := statedir.Dir(filepath.Join(dir, kind)).ReadJSON(entry.Name(), &receipt); err != nil {
			gaps = append(gaps, err.Error())
			continue
		}
		receipts[runID] = receipt
	}
	return receipts, gaps
}
