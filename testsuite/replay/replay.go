// Package replay checks that today's workflow code can carry on with stored histories.
package replay

import (
	"compress/gzip"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/workflows"
	"github.com/slipway-dev/slipway/workflows/run"
)

// RecordVariable names the variable that makes Record add the fixtures that are missing.
const RecordVariable = "SLIPWAY_RECORD_FIXTURES"

// Suffix ends the name of a fixture.
const Suffix = ".json.gz"

// Check replays a history on a worker with no settings: whatever a run needs of them must be in its history.
func Check(history *historypb.History, interceptors ...interceptor.WorkerInterceptor) error {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		DisableRegistrationAliasing: true, DisableDeadlockDetection: true, Interceptors: interceptors,
	})
	if err != nil {
		return err
	}
	workflows.Register(replayer, run.Env{})
	started := history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
	return replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history, worker.ReplayWorkflowHistoryOptions{
		OriginalExecution: workflow.Execution{ID: started.GetWorkflowId(), RunID: started.GetOriginalExecutionRunId()},
	})
}

// Dir holds the fixtures.
func Dir() string {
	_, source, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(source), "testdata")
}

// Recording reports whether Record saves anything.
func Recording() bool { return os.Getenv(RecordVariable) != "" }

// Record saves a history as a fixture. It never replaces one: a fixture stands for runs that users have stored.
func Record(name string, history *historypb.History) error {
	if !Recording() {
		return nil
	}
	if err := scrub(history); err != nil {
		return err
	}
	data, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(history)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(Dir(), strings.ReplaceAll(name, " ", "-")+Suffix), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	packed := gzip.NewWriter(file)
	_, err = packed.Write(data)
	return errors.Join(err, packed.Close(), file.Close())
}

// Load reads a fixture.
func Load(path string) (*historypb.History, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	return client.HistoryFromJSON(unpacked, client.HistoryJSONOptions{})
}
