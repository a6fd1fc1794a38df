package run_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

func TestParallelStepsThatMissTheirTimeAreGuardedAgainAndDoneOnce(t *testing.T) {
	s := newScript(t)
	wipe := task.Def[string, task.None]{Name: "Wipe", Kind: task.KindChange}
	wiped := make(chan string, 10)
	// Every change that has a time to start by misses it.
	s.RegisterActivityWithOptions(func(_ context.Context, request task.Request[string]) (task.Reply[task.None], error) {
		if !request.Scope.StartBy.IsZero() {
			return task.Reply[task.None]{}, temporal.NewNonRetryableApplicationError("stale", "", nil, task.Failure{Stale: true})
		}
		wiped <- request.Input
		return task.Reply[task.None]{}, nil
	}, activity.RegisterOptions{Name: wipe.Name})
	guards := map[string]int{}
	for _, unit := range []string{"a", "b"} {
		s.steps = append(s.steps, run.Step{Name: "wipe " + unit, Unit: unit, Parallel: 2, Irreversible: true, Do: run.Call(wipe, unit), Guard: func(*run.Run) error {
			guards[unit]++
			return nil
		}})
	}
	report := s.play("{}")
	assert.Equal(t, api.Done, report.Outcome)
	assert.Empty(t, report.Warnings)
	assert.Len(t, wiped, 2)
	assert.ElementsMatch(t, []string{"a", "b"}, []string{<-wiped, <-wiped})
	assert.GreaterOrEqual(t, min(guards["a"], guards["b"]), 3, "at first, after the new plan, and after its own pause")
}
