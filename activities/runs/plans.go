package runs

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"

	"go.temporal.io/sdk/activity"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/budget"
)

// ReadWork returns the rows of a page that have changes to make, with what was approved for each.
var ReadWork = task.Read(Tasks, "ReadFleetWork", "Read a page of the plan", (*Client).readWork)

// maxPlanBytes keeps a page's plans, once compressed and in base64, within Temporal's limit on a payload.
const maxPlanBytes = 1 << 20

// PlannedRow is what a fleet's plan found for one row.
type PlannedRow struct {
	Name string `json:"name"`
	Line int    `json:"line,omitempty"`
	// Outcome is api.Planned for a row that has changes to make. No other gets a run.
	Outcome  api.Outcome `json:"outcome"`
	Steps    []api.Step  `json:"steps,omitempty"`
	Warnings []string    `json:"warnings,omitempty"`
	Error    *api.Error  `json:"error,omitempty"`
	// Goal is GoalOf the row.
	Goal string `json:"goal"`
	Ticket
}

// Ticket is what a machine's run needs of the fleet's plan.
type Ticket struct {
	Approved Approved `json:"approved"`
	// Locks are the IDs of those that it takes.
	Locks []string `json:"locks,omitempty"`
	// Turn is set in a roll.
	Turn *budget.Turn `json:"turn,omitempty"`
}

// Approved is a plan as an approval binds it.
type Approved struct {
	Target api.Target `json:"target"`
	// Steps holds a digest of each step, and Losses one of each volume that may be given up.
	Steps  []string `json:"steps,omitempty"`
	Losses []string `json:"losses,omitempty"`
	// Earlier is the work that the plan leaves out, because an unfinished fleet has done it.
	Earlier api.WorkDone `json:"earlier,omitzero"`
}

// storedPlans is a FleetPage's input. Like machines have like plans, which compress to little.
type storedPlans struct {
	Gzip []byte `json:"gzip"`
}

func planID(prefix string, page int) string { return api.Pages{Prefix: prefix}.ID(page) }

// StorePlans stores the plans of one page. It must be called from an activity.
func (c *Client) StorePlans(ctx context.Context, prefix string, page int, rows []PlannedRow) error {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(packer).Encode(rows), packer.Close()); err != nil {
		return err
	}
	if packed.Len() > maxPlanBytes {
		return api.Errorf(api.InvalidInput, "the plans of %s and the rows after it are too large to store", rows[0].Name).WithHint("split the list")
	}
	content, err := json.Marshal(storedPlans{packed.Bytes()})
	if err != nil {
		return err
	}
	return c.store(ctx, activity.GetInfo(ctx).TaskQueue, planID(prefix, page), content)
}

func (c *Client) loadPlans(ctx context.Context, prefix string, page int) (rows []PlannedRow, err error) {
	content, err := c.load(ctx, planID(prefix, page))
	if err != nil {
		return nil, err
	}
	var stored storedPlans
	var unpacker *gzip.Reader
	if err = json.Unmarshal(content, &stored); err == nil {
		unpacker, err = gzip.NewReader(bytes.NewReader(stored.Gzip))
	}
	if err == nil {
		err = json.NewDecoder(unpacker).Decode(&rows)
	}
	if err != nil {
		return nil, api.Errorf(api.Internal, "%s holds no plans: %v", planID(prefix, page), err)
	}
	return rows, nil
}

// WorkPage is the input of ReadWork.
type WorkPage struct {
	Pages api.Pages `json:"pages"`
	Plans string    `json:"plans"`
	Page  int       `json:"page"`
}

// Work is the result of ReadWork. Its three lists are in step.
type Work struct {
	Rows    api.Inventory `json:"rows"`
	Names   []string      `json:"names,omitempty"`
	Tickets []Ticket      `json:"tickets,omitempty"`
}

func (c *Client) readWork(ctx context.Context, in WorkPage) (work Work, err error) {
	page, err := c.Load(ctx, in.Pages.ID(in.Page))
	if err != nil {
		return work, err
	}
	plans, err := c.loadPlans(ctx, in.Plans, in.Page)
	if err != nil {
		return work, err
	}
	members := page.NamedRows()
	for i, planned := range plans {
		if len(members) != len(plans) || members[i].Name != planned.Name {
			return work, api.Errorf(api.ChangedMeanwhile, "page %s of the inventory was replaced during the run", in.Pages.ID(in.Page))
		}
		if planned.Outcome == api.Planned {
			work.Rows.Add(members[i].Input)
			work.Names, work.Tickets = append(work.Names, planned.Name), append(work.Tickets, planned.Ticket)
		}
	}
	return work, nil
}
