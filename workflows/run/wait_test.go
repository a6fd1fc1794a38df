package run_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/memo"
	"github.com/slipway-dev/slipway/workflows/run"
)

func TestAWaitBeforeAStepIsNotShownDuringIt(t *testing.T) {
	s := newScript(t)
	drain := task.Def[task.None, task.None]{Name: "Drain", Kind: task.KindWait}
	s.RegisterActivityWithOptions(func(task.Request[task.None]) (task.Reply[task.None], error) {
		return task.Reply[task.None]{}, nil
	}, activity.RegisterOptions{Name: drain.Name})
	var shown api.Memo
	s.steps = []run.Step{{Name: "reset", Refresh: run.Await(drain, "w-1 to drain", task.None{}), Do: func(r *run.Run) error {
		shown = memo.Read(workflow.GetInfo(r.Context()).Memo)
		return nil
	}}}
	assert.Equal(t, api.Done, s.play("{}").Outcome)
	assert.Equal(t, []api.StepState{api.StepRunning}, shown.States)
	assert.Nil(t, shown.Waiting)
}
