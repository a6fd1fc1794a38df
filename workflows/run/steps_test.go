package run_test

import (
	"encoding/json"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// These run made-up steps in the SDK's time-skipping environment. Each Do and Undo takes a minute.

type scriptInput struct{ api.Options }

func (*scriptInput) Workflow() string       { return "Script" }
func (*scriptInput) Subject() string        { return "test" }
func (*scriptInput) Validate() api.Problems { return nil }

type script struct {
	*testsuite.TestWorkflowEnvironment
	t     *testing.T
	steps []run.Step
	// world is what has been done and not undone, and undone is the order of the undos.
	world, undone []string
	// failures holds the error that a Do, or "undo NAME", returns once.
	failures map[string]error
}

func (*script) Locks(*run.Run) ([]run.Lock, error)  { return nil, nil }
func (s *script) Plan(*run.Run) ([]run.Step, error) { return s.steps, nil }

var errBroken = api.Errorf("Broken", "it broke")

func newScript(t *testing.T) *script {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	s := &script{TestWorkflowEnvironment: suite.NewTestWorkflowEnvironment(), t: t, failures: map[string]error{}}
	env := run.Env{
		Timing: task.Timing{Approval: time.Hour, Request: time.Minute},
		Pins:   func([]string, []string, string) (api.Pins, error) { return nil, nil },
		Names:  func(api.Pins) map[string]string { return nil },
	}
	run.Register(s, env, run.Define(run.Spec[*scriptInput, task.None]{New: func(*scriptInput, *task.None) run.Operation { return s }}))
	return s
}

func (s *script) work(r *run.Run, name string) error {
	if workflow.Sleep(r.Context(), time.Minute) != nil {
		return api.Errorf(api.Cancelled, "cancelled")
	}
	defer delete(s.failures, name)
	return s.failures[name]
}

func (s *script) step(name, unit string, irreversible bool) run.Step {
	step := run.Step{Name: name, Summary: name, Unit: unit, Irreversible: irreversible, Do: func(r *run.Run) error {
		err := s.work(r, name)
		if err == nil {
			s.world = append(s.world, name)
		}
		return err
	}}
	if !irreversible {
		step.Leftover, step.Undo = name+" is in place", func(r *run.Run) error {
			err := s.work(r, "undo "+name)
			if err == nil {
				s.undone = append(s.undone, name)
			}
			return err
		}
	}
	return step
}

func (s *script) add(name string, irreversible bool) {
	s.steps = append(s.steps, s.step(name, "", irreversible))
}

// at looks at the report after some minutes, and sends an update.
func (s *script) at(minutes time.Duration, update string, look func(api.Report)) {
	s.RegisterDelayedCallback(func() {
		answer, err := s.QueryWorkflow(api.QueryReport)
		require.NoError(s.t, err)
		var report api.Report
		require.NoError(s.t, answer.Get(&report))
		look(report)
		if update == api.UpdateApprove {
			s.UpdateWorkflowNoRejection(update, "", s.t, api.Approval{PlanHash: report.PlanHash})
		} else {
			s.UpdateWorkflowNoRejection(update, "", s.t)
		}
	}, minutes*time.Minute)
}

func (s *script) play(input string) (report api.Report) {
	s.ExecuteWorkflow("Script", json.RawMessage(input))
	err := s.GetWorkflowError()
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		require.NoError(s.t, failed.Details(&report))
	} else if cancelled, ok := errors.AsType[*temporal.CanceledError](err); ok {
		require.NoError(s.t, cancelled.Details(&report))
	} else {
		require.NoError(s.t, s.GetWorkflowResult(&report))
	}
	return report
}

func TestAFailureUndoesInReverseWithTheFailedStepFirst(t *testing.T) {
	s := newScript(t)
	for _, name := range []string{"a", "b", "c", "d"} {
		s.add(name, false)
	}
	s.failures["c"] = errBroken
	report := s.play("{}")
	assert.Equal(t, api.RolledBack, report.Outcome)
	assert.Equal(t, []string{"c", "b", "a"}, s.undone)
	assert.Equal(t, "c", report.Error.Step)
	assert.Equal(t, api.StepSkipped, report.Steps[3].State)
}

func TestAFailedUndoSticksWithWhatIsStillOwed(t *testing.T) {
	s := newScript(t)
	for _, name := range []string{"a", "b", "c"} {
		s.add(name, false)
	}
	s.failures["c"], s.failures["undo b"] = errBroken, errBroken
	s.at(600, api.UpdateRetry, func(report api.Report) {
		assert.Equal(t, api.Stuck, report.Outcome)
		assert.Equal(t, []string{"a is in place", "b is in place"}, report.Leftovers)
	})
	assert.Equal(t, api.RolledBack, s.play("{}").Outcome)
	assert.Equal(t, []string{"c", "b", "a"}, s.undone)
}

func TestNothingIsUndoneAfterThePointOfNoReturn(t *testing.T) {
	s := newScript(t)
	s.add("stop", false)
	s.add("wipe", true)
	s.add("tidy", false)
	s.failures["tidy"] = errBroken
	s.RegisterDelayedCallback(s.CancelWorkflow, 90*time.Second)
	s.at(600, api.UpdateAbandon, func(report api.Report) { assert.Contains(t, report.Leftovers, "not done: tidy") })
	assert.Equal(t, api.Abandoned, s.play("{}").Outcome)
	assert.Equal(t, []string{"stop", "wipe"}, s.world)
	assert.Empty(t, s.undone)
}

func TestACancelFinishesTheUnitInHandAndUndoesTheRest(t *testing.T) {
	s := newScript(t)
	s.steps = []run.Step{
		s.step("cordon a", "a", false), s.step("cordon b", "b", false),
		s.step("wipe a", "a", true), s.step("wipe b", "b", true), s.step("delete a", "a", true),
	}
	s.RegisterDelayedCallback(s.CancelWorkflow, 150*time.Second)
	report := s.play("{}")
	assert.Equal(t, api.Partial, report.Outcome)
	assert.Equal(t, []string{"cordon a", "cordon b", "wipe a", "delete a"}, s.world)
	assert.Equal(t, []string{"cordon b"}, s.undone)
	assert.Contains(t, report.Warnings, "not undone, because it cannot be: wipe a")
}

func TestAnIrreversibleStepThatNeverBeganIsNoPointOfNoReturn(t *testing.T) {
	for name, spoil := range map[string]func(*script){
		"its guard fails":         func(s *script) { s.steps[1].Guard = func(*run.Run) error { return errBroken } },
		"it surely had no effect": func(s *script) { s.failures["wipe"] = run.Untouched(errBroken) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			s.add("stop", false)
			s.add("wipe", true)
			spoil(s)
			assert.Equal(t, api.RolledBack, s.play("{}").Outcome)
			assert.Equal(t, []string{"stop"}, s.undone)
		})
	}
}

func TestAPlanIsRefusedAfterAnHourWithoutApproval(t *testing.T) {
	s := newScript(t)
	s.add("a", false)
	began := s.Now()
	report := s.play(`{"require_approval": true}`)
	assert.Equal(t, api.Refused, report.Outcome)
	assert.Equal(t, time.Hour, s.Now().Sub(began))
	assert.Empty(t, s.world)
}
