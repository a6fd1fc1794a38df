package window_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/workflows/fleet/window"
)

func TestWhomARetryReaches(t *testing.T) {
	for name, c := range map[string]struct {
		member window.OpenRun
		order  runs.Order
		number int
	}{
		"running":             {window.OpenRun{}, "", 0},
		"stuck":               {window.OpenRun{Stuck: true, Failed: true}, runs.Retry, 2},
		"in the last look":    {window.OpenRun{Failed: true}, runs.Retry, 2},
		"trying again":        {window.OpenRun{Failed: true, Order: runs.Retry, Number: 1}, runs.Retry, 1},
		"yet to be cancelled": {window.OpenRun{Stuck: true, Failed: true, Order: runs.Cancel, Number: 1}, runs.Cancel, 1},
	} {
		state := window.State{Open: []*window.OpenRun{&c.member}, Orders: 1}
		state.Give(runs.Retry)
		assert.Equal(t, []any{c.order, c.number}, []any{c.member.Order, c.member.Number}, name)
	}
}
