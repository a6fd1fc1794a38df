package runs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	commandpb "go.temporal.io/api/command/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
)

// The lock table is kept as a log: the history of one workflow, whose input and
// signals are changes. Temporal puts them in one order, so every reader comes to
// the same table, and a writer reads to learn whether its claim came first.
//
// No worker runs that workflow. Commands come and go, and one that was killed or
// suspended with the table's task in hand would hold up every other.
const (
	// LockTableID is the workflow ID of the log.
	LockTableID = "slipway/locks"

	logType   = "LockTable"
	logQueue  = "slipway-locks"
	logSignal = "change"

	// logLimit is how many claims and releases a log takes before it is compacted.
	logLimit = 128
	// compactLimit bounds a compaction's last part, during which writes wait.
	compactLimit = 5 * time.Second
)

// lockLog is a log as far as it has been read. Its table is never changed once it is returned.
type lockLog struct {
	table table
	runID string
	// length is Temporal's count of events, and applied the ID of the last one in the table.
	length, applied int64
	// size counts towards logLimit.
	size int
}

// logCache saves decoding a change twice.
type logCache struct {
	mu   sync.Mutex
	last lockLog
	// compacting is held by the one activity of this worker that compacts.
	compacting sync.Mutex
}

// readLog reads the latest log, or the one of that run. One that someone has terminated still counts.
func (c *Client) readLog(ctx context.Context, runID string) (lockLog, error) {
	info, err := c.describe(ctx, LockTableID, runID)
	if info == nil {
		return lockLog{}, err
	}
	c.log.mu.Lock()
	log := c.log.last
	c.log.mu.Unlock()
	switch runID = info.GetExecution().GetRunId(); {
	case log.runID != runID:
		log = lockLog{table: table{}, runID: runID}
	case log.length == info.GetHistoryLength():
		return log, nil
	default:
		log.table = maps.Clone(log.table)
	}
	log.length = info.GetHistoryLength()
	for events := c.Temporal.GetWorkflowHistory(ctx, LockTableID, runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			return lockLog{}, fmt.Errorf("read the lock table: %w", err)
		}
		var next change
		switch started, signal := event.GetWorkflowExecutionStartedEventAttributes(), event.GetWorkflowExecutionSignaledEventAttributes(); {
		case event.GetEventId() <= log.applied:
			continue
		case started != nil:
			if err := converter.GetDefaultDataConverter().FromPayloads(started.GetInput(), &next); err != nil {
				return lockLog{}, fmt.Errorf("workflow %s is not a lock table: %w", LockTableID, err)
			}
		case signal.GetSignalName() == logSignal && converter.GetDefaultDataConverter().FromPayloads(signal.GetInput(), &next) == nil:
			log.size += max(len(next.Add), 1)
		default:
			continue
		}
		log.table.apply(next)
		log.applied = event.GetEventId()
	}
	c.log.mu.Lock()
	c.log.last = log
	c.log.mu.Unlock()
	return log, nil
}

// write adds a change to the log. If none is open, it starts one with the claims of the last.
func (c *Client) write(ctx context.Context, next change) error {
	for {
		err := c.Temporal.SignalWorkflow(ctx, LockTableID, "", logSignal, next)
		if _, closed := errors.AsType[*serviceerror.NotFound](err); closed {
			if err = c.startLog(ctx); err == nil {
				continue
			}
		}
		if err != nil {
			return fmt.Errorf("write to the lock table: %w", err)
		}
		return nil
	}
}

// startLog does nothing if another writer has come first.
func (c *Client) startLog(ctx context.Context) error {
	last, err := c.readLog(ctx, "")
	if err != nil {
		return err
	}
	_, err = c.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: LockTableID, TaskQueue: logQueue, WorkflowTaskTimeout: compactLimit, TypedSearchAttributes: Hidden(),
		StaticSummary: "slipway's locks. No worker runs this workflow; leave it open.",
	}, logType, last.table.whole())
	return err
}

// compactIfLong drops the claims that are no longer live, and continues the log as new.
// A failure does no harm, since the next writer tries again.
func (c *Client) compactIfLong(ctx context.Context, log lockLog) {
	if log.size < logLimit || !c.log.compacting.TryLock() {
		return
	}
	defer c.log.compacting.Unlock()
	if err := c.compact(ctx, log); err != nil {
		activity.GetLogger(ctx).Warn("cannot compact the lock table", "error", err)
	}
}

func (c *Client) compact(ctx context.Context, log lockLog) error {
	holders, err := c.holdersOf(ctx, log.table.whole().Add)
	if err != nil {
		return err
	}
	// Temporal refuses to close a log that was written to meanwhile, and holds writes back during the next try.
	for range 3 {
		if now, err := c.readLog(ctx, ""); err != nil || now.runID != log.runID {
			return err
		}
		if err = c.continueLog(ctx, holders.stale()); err == nil {
			break
		}
	}
	return err
}

// continueLog takes the log's workflow task, as a worker would, and answers it with a continue-as-new.
func (c *Client) continueLog(ctx context.Context, stale []string) error {
	// Not cut short, since writes would wait for the task to time out.
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), compactLimit)
	defer stop()
	service, namespace := c.Temporal.WorkflowService(), activity.GetInfo(ctx).Namespace
	turn, err := service.PollWorkflowTaskQueue(ctx, &workflowservice.PollWorkflowTaskQueueRequest{
		Namespace: namespace, Identity: logQueue, TaskQueue: &taskqueuepb.TaskQueue{Name: logQueue, Kind: enumspb.TASK_QUEUE_KIND_NORMAL},
	})
	if err != nil {
		return err
	}
	if turn.GetWorkflowExecution().GetWorkflowId() != LockTableID || len(turn.GetHistory().GetEvents()) == 0 {
		return errors.New("its workflow task did not come")
	}
	log, err := c.readLog(ctx, turn.GetWorkflowExecution().GetRunId())
	if err != nil {
		return err
	}
	kept := maps.Clone(log.table)
	kept.apply(change{Drop: stale})
	input, err := converter.GetDefaultDataConverter().ToPayloads(kept.whole())
	if err != nil {
		return err
	}
	started := turn.GetHistory().GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
	_, err = service.RespondWorkflowTaskCompleted(ctx, &workflowservice.RespondWorkflowTaskCompletedRequest{
		Namespace: namespace, Identity: logQueue, TaskToken: turn.GetTaskToken(),
		Commands: []*commandpb.Command{{
			CommandType: enumspb.COMMAND_TYPE_CONTINUE_AS_NEW_WORKFLOW_EXECUTION,
			Attributes: &commandpb.Command_ContinueAsNewWorkflowExecutionCommandAttributes{
				ContinueAsNewWorkflowExecutionCommandAttributes: &commandpb.ContinueAsNewWorkflowExecutionCommandAttributes{
					Input: input, SearchAttributes: started.GetSearchAttributes(), WorkflowTaskTimeout: started.GetWorkflowTaskTimeout(),
				},
			},
		}},
	})
	return err
}
