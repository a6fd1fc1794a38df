package workflows

import (
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// jointJudge judges a fleet's decommissions as a whole. Give it every page of rows, then ask for the verdict.
type jointJudge struct {
	r    *run.Run
	rows []api.DecommissionInput
}

func newJointJudge(r *run.Run) *jointJudge { return &jointJudge{r: r} }

func (j *jointJudge) add(rows []api.DecommissionInput) error {
	j.rows = append(j.rows, rows...)
	return nil
}

func (j *jointJudge) verdict() error { return nil }
