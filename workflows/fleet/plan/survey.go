package plan

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

//workflowcheck:activity

// shownNames is how many machines a Survey names.
const shownNames = 40

// Survey sums some rows up by what they ask for.
type Survey struct {
	Total int `json:"total"`
	// Digest covers the rows, but not their sealed values or where they were written.
	Digest string `json:"digest,omitempty"`
	// First names the first machines.
	First []string `json:"first"`
	// Effects counts the rows that do each of the things that an approver should know of.
	Effects []Effect `json:"effects,omitempty"`
	// Limit is the most that may go side by side in a roll, and 0 in any other fleet.
	Limit int `json:"limit,omitempty"`
	// Together lists the pages that have a row which must be judged beside the others.
	Together []int `json:"evacuating,omitempty"`
}

// Effect is something that some rows do.
type Effect struct {
	api.Effect
	Rows int `json:"rows"`
}

func (s *Survey) add(page int, r *row, action Action) {
	if s.Total++; r.Turn != nil {
		s.Limit = max(s.Limit, r.Turn.Limit)
	}
	if len(s.First) < shownNames {
		s.First = append(s.First, r.Name)
	}
	for _, effect := range r.input.Effects() {
		i := slices.IndexFunc(s.Effects, func(e Effect) bool { return e.Effect == effect })
		if i < 0 {
			i, s.Effects = len(s.Effects), append(s.Effects, Effect{Effect: effect})
		}
		s.Effects[i].Rows++
	}
	if action.Together != nil && action.Together(r.input) && !slices.Contains(s.Together, page) {
		s.Together = append(s.Together, page)
	}
}

// load reads all the rows, and checks them beside each other.
func load(ctx context.Context, c *runs.Client, stored api.Pages, action Action) (pages [][]*row, survey Survey, err error) {
	var check api.RowCheck
	var problems api.Problems
	digest := sha256.New()
	for n := range stored.Count {
		page, err := c.Load(ctx, stored.ID(n))
		if err != nil {
			return nil, survey, err
		}
		var rows []*row
		for _, member := range page.NamedRows() {
			r := &row{input: member.Input, PlannedRow: runs.PlannedRow{Name: member.Name, Line: member.Line, Goal: runs.GoalOf(member.Input)}}
			rows = append(rows, r)
			survey.add(n, r, action)
			where := fmt.Sprintf("row %d", survey.Total)
			for _, p := range check.Add(r.input, where) {
				p.Source = where
				problems = append(problems, p)
			}
			if r.input.Workflow() != stored.Action || survey.Total > api.MaxFleet {
				return nil, survey, api.Errorf(api.InvalidInput, "%s: this fleet takes only rows for %s, and at most %d", where, stored.Action, api.MaxFleet)
			}
			restore := input.BlankSealed(r.input)
			err := json.NewEncoder(digest).Encode(r.input)
			if restore(); err != nil {
				return nil, survey, err
			}
		}
		pages = append(pages, rows)
	}
	survey.Digest = hex.EncodeToString(digest.Sum(nil)[:12])
	return pages, survey, problems.First(task.MaxProblems).Err()
}
