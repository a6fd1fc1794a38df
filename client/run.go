package client

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Run is one run. Use it from one goroutine at a time, except for RequestCancel.
type Run struct {
	// Attached is true if the run was there before this program asked for it.
	Attached bool

	client    *Client
	id, runID string
	status    Status
	// scope is that of the worker that the run has been given, if any.
	scope      Scope
	stopWorker func()
}

func (c *Client) run(status Status, attached bool) *Run {
	return &Run{Attached: attached, client: c, id: status.ID, runID: status.RunID, status: status}
}

// Find returns the latest run with an ID, open or not, and does not move it.
func (c *Client) Find(ctx context.Context, id string) (*Run, error) { return c.FindRun(ctx, id, "") }

// FindRun is Find for one of the runs that have had an ID.
func (c *Client) FindRun(ctx context.Context, id, runID string) (*Run, error) {
	status, err := c.describeWithOutput(ctx, id, runID)
	if err != nil {
		return nil, err
	}
	return c.run(status, true), nil
}

// Earlier returns the nth run before this one that had the same ID.
func (r *Run) Earlier(ctx context.Context, n int) (*Run, error) {
	var earlier []Status
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: "WorkflowId = " + strconv.Quote(r.id)}
	for more := true; more && len(earlier) < n; more = len(request.NextPageToken) > 0 {
		page, err := r.client.temporal.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list the runs of %s: %w", r.id, err)
		}
		for _, info := range page.GetExecutions() {
			if s := StatusOf(info); s.Started.Before(r.status.Started) && s.RunID != r.runID {
				earlier = append(earlier, s)
			}
		}
		request.NextPageToken = page.GetNextPageToken()
	}
	if len(earlier) < n {
		return nil, api.Errorf(api.InvalidInput, "Temporal keeps %s of %s", text.Count(len(earlier), "earlier run"), r.id)
	}
	slices.SortFunc(earlier, func(a, b Status) int { return b.Started.Compare(a.Started) })
	return r.client.FindRun(ctx, r.id, earlier[n-1].RunID)
}

// Status is the run as it was last seen.
func (r *Run) Status() Status { return r.status }

// Refresh looks at the run again.
func (r *Run) Refresh(ctx context.Context) error {
	status, err := r.client.describeWithOutput(ctx, r.id, r.runID)
	if err == nil {
		r.status = status
	}
	return err
}

// Resume makes sure that an open run has a worker until Close.
func (r *Run) Resume(context.Context) error {
	if !r.status.Open {
		return nil
	}
	if err := r.CheckSystems(); err != nil {
		return err
	}
	return r.ensureWorker(AllWork)
}

// CheckSystems refuses a run that this program's connections do not lead to.
func (r *Run) CheckSystems() error { return r.client.options.Workers.CheckSystems(r.status) }

// Wait resumes the run, and returns its report once it has ended or is stuck. How it went is in the
// report: an error means only that the run could not be followed.
func (r *Run) Wait(ctx context.Context) (api.Report, error) {
	if err := r.Resume(ctx); err != nil {
		return r.status.Report, err
	}
	for _, err := range r.Watch(ctx) {
		if err != nil {
			return r.status.Report, err
		}
	}
	return r.status.Report, nil
}

func (r *Run) ensureWorker(scope Scope) (err error) {
	if r.scope >= scope {
		return nil
	}
	r.Close()
	r.stopWorker, err = r.client.options.Workers.Ensure(r.status, scope)
	if err == nil {
		r.scope = scope
	}
	return err
}

// Close stops the worker that this program has started for the run, if any. An open run stays open.
func (r *Run) Close() {
	if r.stopWorker != nil {
		r.stopWorker()
	}
	r.scope, r.stopWorker = 0, nil
}
