package run_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// sideBySide gives each unit a drain, an irreversible wipe and a delete.
func sideBySide(t *testing.T, limit int, units ...string) *script {
	s := newScript(t)
	for _, unit := range units {
		s.steps = append(s.steps, s.step("drain "+unit, unit, false), s.step("wipe "+unit, unit, true), s.step("delete "+unit, unit, true))
	}
	s.steps = run.InParallel(limit, s.steps)
	return s
}

func TestParallelUnitsKeepToTheLimit(t *testing.T) {
	s := sideBySide(t, 2, "a", "b", "c")
	s.add("after", false)
	began := s.Now()
	assert.Equal(t, api.Done, s.play(`{}`).Outcome)
	assert.Equal(t, 7*time.Minute, s.Now().Sub(began))
	assert.Equal(t, []string{"drain c", "wipe c", "delete c", "after"}, s.world[6:])
}

func TestAParallelFailureUndoesTheOthersAndStartsNoMore(t *testing.T) {
	s := sideBySide(t, 2, "a", "b", "c")
	s.steps[3].Do = func(r *run.Run) error {
		_ = s.work(r, "a first minute")
		return s.work(r, "a second minute")
	}
	s.failures["drain a"] = errBroken
	report := s.play(`{}`)
	assert.Equal(t, api.RolledBack, report.Outcome)
	assert.Equal(t, errBroken.Type, report.Error.Type)
	assert.Empty(t, s.world)
	assert.Equal(t, []string{"drain b", "drain a"}, s.undone)
}

func TestAParallelFailureLetsACommittedUnitFinishBeforeTheRunSticks(t *testing.T) {
	s := sideBySide(t, 2, "a", "b", "c")
	s.failures["wipe a"] = errBroken
	s.at(10, api.UpdateRetry, func(report api.Report) {
		assert.Equal(t, api.Stuck, report.Outcome)
		assert.ElementsMatch(t, []string{"drain a", "drain b", "wipe b", "delete b"}, s.world)
	})
	assert.Equal(t, api.Done, s.play(`{}`).Outcome)
	assert.Len(t, s.world, 9)
}

func TestACancelFinishesEveryParallelUnitInHand(t *testing.T) {
	s := sideBySide(t, 2, "a", "b", "c")
	s.RegisterDelayedCallback(s.CancelWorkflow, 90*time.Second)
	assert.Equal(t, api.Partial, s.play(`{}`).Outcome)
	assert.ElementsMatch(t, []string{"drain a", "wipe a", "delete a", "drain b", "wipe b", "delete b"}, s.world)
	assert.Empty(t, s.undone)
}
