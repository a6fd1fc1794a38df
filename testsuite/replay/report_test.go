package replay_test

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/workflows"
)

// reporter notes what a replay reports: its result, and each write to the memo, where an open run mirrors its report.
type reporter struct {
	interceptor.WorkerInterceptorBase
	// mu is needed because an open run's deferred calls go on after the replay has returned.
	mu     sync.Mutex
	result json.RawMessage
	memos  []json.RawMessage
}

// departures lists how the replayed report departs from the stored one.
func (r *reporter) departures(t *testing.T, history *historypb.History) []string {
	events := history.GetEvents()
	if !slices.Contains(workflows.Names(), events[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName()) {
		return nil // a fleet's window has no report
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if stored := resultIn(events[len(events)-1]); stored != nil {
		return departures(stored[0].GetData(), r.result)
	}
	stored, replayed, writes := object{}, object{}, 0
	for _, event := range events {
		if memo := event.GetWorkflowPropertiesModifiedEventAttributes().GetUpsertedMemo(); memo != nil {
			for key, payload := range memo.GetFields() {
				stored[key] = payload.GetData()
			}
			var written object
			require.NoError(t, json.Unmarshal(r.memos[writes], &written))
			maps.Copy(replayed, written)
			writes++
		}
	}
	require.NotEmpty(t, stored, "the history has no report")
	return departures(encode(stored), encode(replayed))
}

// resultIn returns the report that an event closes a run with, or nil.
func resultIn(last *historypb.HistoryEvent) []*commonpb.Payload {
	return slices.Concat(
		last.GetWorkflowExecutionCompletedEventAttributes().GetResult().GetPayloads(),
		last.GetWorkflowExecutionFailedEventAttributes().GetFailure().GetApplicationFailureInfo().GetDetails().GetPayloads(),
		last.GetWorkflowExecutionCanceledEventAttributes().GetDetails().GetPayloads(),
	)
}

// encode returns nil for what has no JSON form, which then departs from anything stored.
func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}

func (r *reporter) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &inbound{WorkflowInboundInterceptorBase: interceptor.WorkflowInboundInterceptorBase{Next: next}, reporter: r}
}

type inbound struct {
	interceptor.WorkflowInboundInterceptorBase
	reporter *reporter
}

func (i *inbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return i.Next.Init(&outbound{WorkflowOutboundInterceptorBase: interceptor.WorkflowOutboundInterceptorBase{Next: next}, reporter: i.reporter})
}

func (i *inbound) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	result, err := i.Next.ExecuteWorkflow(ctx, in)
	i.reporter.mu.Lock()
	defer i.reporter.mu.Unlock()
	if err == nil {
		i.reporter.result = encode(result)
	} else if report, found := runs.ReportIn(err); found {
		i.reporter.result = encode(report)
	}
	return result, err
}

type outbound struct {
	interceptor.WorkflowOutboundInterceptorBase
	reporter *reporter
}

func (o *outbound) UpsertMemo(ctx workflow.Context, memo map[string]any) error {
	o.reporter.mu.Lock()
	o.reporter.memos = append(o.reporter.memos, encode(memo))
	o.reporter.mu.Unlock()
	return o.Next.UpsertMemo(ctx, memo)
}
