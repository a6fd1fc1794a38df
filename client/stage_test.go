package client

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
)

func TestStageOf(t *testing.T) {
	for _, c := range []struct {
		cordon, drain api.StepState
		want          string
	}{
		{api.StepPlanned, api.StepPlanned, ""},
		{api.StepDone, api.StepRunning, "Drain"},
		{api.StepDone, api.StepPlanned, "Cordon"},
		{api.StepDone, api.StepDone, "Drain"},
		{api.StepDone, api.StepFailed, "failed: Drain"},
		{api.StepUndoing, api.StepFailed, "undoing: Cordon"},
		{api.StepUndone, api.StepUndone, "undone: Cordon"},
	} {
		steps := []api.Step{{Summary: "Cordon", State: c.cordon}, {Summary: "Drain", State: c.drain}}
		assert.Equal(t, c.want, stageOf(steps), "%s, %s", c.cordon, c.drain)
	}
}
