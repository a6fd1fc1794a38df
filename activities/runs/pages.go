package runs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

const pageLimit = time.Hour

// The activities on an inventory's pages. A page is the input of a workflow
// that ends at once, which keeps the rows out of the fleet's own history.
var (
	// StorePage stores one page.
	StorePage = task.Read(Tasks, "StoreFleetPage", "Store a page of the inventory", func(c *Client, ctx context.Context, in Page) (task.None, error) {
		return task.None{}, c.Store(ctx, activity.GetInfo(ctx).TaskQueue, in)
	})
	// ReadPage returns the page with that ID.
	ReadPage = task.Read(Tasks, "ReadFleetPage", "Read a page of the inventory", (*Client).Load)
)

// Page is a page and its workflow ID.
type Page struct {
	ID   string             `json:"id"`
	Rows api.FleetPageInput `json:"rows"`
}

// Store starts the workflow that holds a page, unless that has been done.
func (c *Client) Store(ctx context.Context, queue string, page Page) error {
	content, err := json.Marshal(page.Rows)
	if err != nil {
		return err
	}
	return c.store(ctx, queue, page.ID, content)
}

func (c *Client) store(ctx context.Context, queue, id string, content json.RawMessage) error {
	_, err := c.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: id, TaskQueue: queue, WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		// Closes the pages of a fleet that was never started. A closed page can still be read.
		WorkflowExecutionTimeout: pageLimit,
		TypedSearchAttributes:    Hidden(),
	}, api.FleetPage, content)
	if err != nil {
		return fmt.Errorf("store page %s: %w", id, err)
	}
	return nil
}

// Load reads a page as strictly as any raw input, since another program may have stored it.
func (c *Client) Load(ctx context.Context, id string) (page api.FleetPageInput, err error) {
	content, err := c.load(ctx, id)
	if err != nil {
		return page, err
	}
	if len(content) > 2*api.PageBytes {
		return page, api.Errorf(api.InvalidInput, "page %s is larger than %d KiB", id, api.PageBytes>>10)
	}
	problems := input.DecodeJSON(content, &page)
	for i := range problems {
		problems[i].Source = id
	}
	return page, problems.First(task.MaxProblems).Err()
}

func (c *Client) load(ctx context.Context, id string) ([]byte, error) {
	started, err := c.Started(ctx, id, "")
	if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
		return nil, api.Errorf(api.NotFound, "page %s of the inventory was never stored, or Temporal no longer keeps it", id).
			WithHint("run the list again")
	}
	if err != nil {
		return nil, fmt.Errorf("read page %s: %w", id, err)
	}
	payloads := started.GetInput().GetPayloads()
	if started.GetWorkflowType().GetName() != api.FleetPage || len(payloads) != 1 {
		return nil, api.Errorf(api.InvalidInput, "%s is not a %s with one input", id, api.FleetPage)
	}
	return payloads[0].GetData(), nil
}
