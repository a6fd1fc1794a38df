package starter

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/fleet/window"
)

// fleetDryRunLimit is dryRunLimit for a run that plans up to 50,000 machines.
const fleetDryRunLimit = 24 * time.Hour

// prepareFleet uploads an inventory that is more than one page. Until the fleet is started, its pages do nothing.
func (s *session) prepareFleet(ctx context.Context, in *api.FleetInput, request *client.StartWorkflowOptions) error {
	if in.DryRun {
		request.WorkflowExecutionTimeout = fleetDryRunLimit
	}
	paged, err := in.Paginate()
	if err != nil || len(paged) <= 1 {
		return err
	}
	pages := api.Pages{Prefix: "fleet-page/" + strings.ToLower(rand.Text()), Count: len(paged), Action: in.Action()}
	for i, page := range paged {
		if err := (&runs.Client{Temporal: s.Client}).Store(ctx, request.TaskQueue, runs.Page{ID: pages.ID(i), Rows: page}); err != nil {
			return err
		}
	}
	in.Inventory, in.Pages = api.Inventory{}, &pages
	return nil
}

// observeWindow gives a running fleet the latest counts, which its window keeps.
func (s *session) observeWindow(ctx context.Context, o *observation) {
	if o.report.Workflow != api.RunFleet || !o.open || o.report.Outcome != "" || o.awaitsApproval() {
		return
	}
	if progress := (&runs.Client{Temporal: s.Client}).WindowProgress(ctx, o.runID); json.Valid(progress) {
		o.report.Output = progress
	}
}

// cancelMachines cancels a fleet's machines directly. The fleet would do it too, but only once
// it has a worker, which could by then have begun a machine's irreversible step.
func (s *session) cancelMachines(ctx context.Context, o *observation) error {
	if o.report.Workflow != api.RunFleet {
		return nil
	}
	ids := []string{window.ID(o.runID)}
	described, err := s.Client.DescribeWorkflowExecution(ctx, ids[0], "")
	if _, none := errors.AsType[*serviceerror.NotFound](err); err != nil && !none {
		return err
	}
	for _, child := range described.GetPendingChildren() {
		ids = append(ids, child.GetWorkflowId())
	}
	for _, activity := range described.GetPendingActivities() {
		if id, _, follows := strings.Cut(activity.GetActivityId(), " "); follows {
			ids = append(ids, id)
		}
	}
	for _, id := range ids {
		err := s.Client.CancelWorkflow(ctx, id, "")
		if _, ended := errors.AsType[*serviceerror.NotFound](err); err != nil && !ended {
			return err
		}
	}
	return nil
}
