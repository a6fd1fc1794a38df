package view_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/starter/view"
)

func TestARollbackDoesNotClaimToHaveUndoneAWipe(t *testing.T) {
	for state, words := range map[api.StepState]string{api.StepDone: "irreversible steps that are done stand", api.StepPlanned: "work is undone"} {
		var out strings.Builder
		view.NewPrinter(&out, func(string) string { return "" }).Ending(api.Report{Outcome: api.RolledBack, Steps: []api.Step{{Irreversible: true, State: state}}})
		assert.Contains(t, out.String(), words)
	}
}
