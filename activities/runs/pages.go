package runs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// The activities on an inventory's pages. A page is the input of a workflow
// that ends at once, which keeps the rows out of the fleet's own history.
var (
	// StorePage stores one page.
	StorePage = task.Read(Tasks, "StoreFleetPage", "Store a page of the inventory", func(c *Client, ctx context.Context, in Page) (task.None, error) {
		return task.None{}, c.Store(ctx, activity.GetInfo(ctx).TaskQueue, in)
	})
	// ReadPage returns the page with that ID.
	ReadPage = task.Read(Tasks, "ReadFleetPage", "Read a page of the inventory", (*Client).Load)
	// SurveyPages checks all the rows beside each other, and sums them up.
	SurveyPages = task.Read(Tasks, "SurveyFleetPages", "Check the whole inventory", (*Client).survey)
)

// Page is a page and its workflow ID.
type Page struct {
	ID   string             `json:"id"`
	Rows api.FleetPageInput `json:"rows"`
}

// Store starts the workflow that holds a page, unless that has been done.
func (c *Client) Store(ctx context.Context, queue string, page Page) error {
	_, err := c.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: page.ID, TaskQueue: queue, WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		// Closes the pages of a fleet that was never started. A closed page can still be read.
		WorkflowExecutionTimeout: pageLimit,
	}, api.FleetPage, page.Rows)
	if err != nil {
		return fmt.Errorf("store page %s: %w", page.ID, err)
	}
	return nil
}

// Load reads a page as strictly as any raw input, since another program may have stored it.
func (c *Client) Load(ctx context.Context, id string) (page api.FleetPageInput, err error) {
	started, err := c.Started(ctx, id, "")
	if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
		return page, api.Errorf(api.NotFound, "page %s of the inventory was never stored, or Temporal no longer keeps it", id).
			WithHint("run the inventory again: it does only what is left")
	}
	if err != nil {
		return page, fmt.Errorf("read page %s: %w", id, err)
	}
	payloads := started.GetInput().GetPayloads()
	if started.GetWorkflowType().GetName() != api.FleetPage || len(payloads) != 1 || len(payloads[0].GetData()) > 2*api.PageBytes {
		return page, api.Errorf(api.InvalidInput, "%s is not a %s with one input of at most %d KiB", id, api.FleetPage, api.PageBytes>>10)
	}
	problems := input.DecodeJSON(payloads[0].GetData(), &page)
	for i := range problems {
		problems[i].Source = id
	}
	return page, problems.First(task.MaxProblems).Err()
}

// Survey sums an inventory up.
type Survey struct {
	Total int `json:"total"`
	// Digest covers the rows, but not their sealed values or where they were written.
	Digest string `json:"digest"`
	// First names the first machines.
	First []string `json:"first"`
	// Effects counts the rows that do each of the things that an approver should know of.
	Effects []Effect `json:"effects,omitempty"`
	// Evacuating lists the pages on which a row evacuates.
	Evacuating []int `json:"evacuating,omitempty"`
}

func (c *Client) survey(ctx context.Context, pages api.Pages) (survey Survey, err error) {
	var check api.RowCheck
	var problems api.Problems
	digest := sha256.New()
	for n := range pages.Count {
		page, err := c.Load(ctx, pages.ID(n))
		if err != nil {
			return survey, err
		}
		for _, field := range input.Secrets(&page) {
			if field.Secret.Sealed != "" {
				field.Secret.Sealed = "-"
			}
		}
		for _, member := range page.Members() {
			survey.add(n, member)
			where := fmt.Sprintf("row %d", survey.Total)
			for _, p := range check.Add(member.Input, where) {
				p.Source = where
				problems = append(problems, p)
			}
			if member.Input.Workflow() != pages.Action || survey.Total > api.MaxFleet {
				return survey, api.Errorf(api.InvalidInput, "%s: this fleet takes only rows for %s, and at most %d", where, pages.Action, api.MaxFleet)
			}
			if err := json.NewEncoder(digest).Encode(member.Input); err != nil {
				return survey, err
			}
		}
	}
	survey.Digest = hex.EncodeToString(digest.Sum(nil)[:12])
	return survey, problems.First(task.MaxProblems).Err()
}
