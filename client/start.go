package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// These limits close a dry run whose program was killed. It has nothing to undo, and nobody will resume it.
const (
	dryRunLimit = 30 * time.Minute
	// A fleet plans up to 50,000 machines.
	fleetDryRunLimit = 24 * time.Hour
)

const dryRunPrefix = "plan/"

// StartOptions say how to start a run. They are no part of the request, so they do not decide which open run it finds.
type StartOptions struct {
	// Detach hands the run to the workers of api.TaskQueue, so that it goes on without this program.
	Detach bool
	// AwaitApproval holds a new run until its plan is approved.
	AwaitApproval bool
}

// Start starts a run, or attaches to the open run of the same request. Resume or Wait then gives it a worker.
// It changes the input while it works, and puts it back. If ctx ends just as the run is created, Start
// still returns the run, so that the caller can cancel it.
func (c *Client) Start(ctx context.Context, in api.Input, how StartOptions) (*Run, error) {
	if err := in.Validate().Err(); err != nil {
		return nil, err
	}
	queue, pins, err := c.options.Workers.Place(in, how.Detach)
	if err != nil {
		return nil, err
	}
	digest, err := c.digest(in, pins)
	if err != nil {
		return nil, err
	}
	restore, err := c.replacePlainSecrets(in, c.options.Seal)
	defer restore()
	if err != nil {
		return nil, err
	}
	if options := in.Common(); how.AwaitApproval && !options.RequireApproval {
		options.RequireApproval = true
		defer func() { options.RequireApproval = false }()
	}
	return c.startOrAttach(ctx, in, digest, sdkclient.StartWorkflowOptions{
		TaskQueue:     queue,
		Memo:          map[string]any{api.MemoRequest: digest, api.MemoPins: pins, api.MemoStartedBy: c.options.User},
		StaticSummary: text.Markdown(text.Clip(in.Workflow()+" "+in.Subject(), 90)),

		WorkflowExecutionErrorWhenAlreadyStarted: true,
	})
}

// Latest returns the open run that Start would attach to, or else the last one of that request which still
// has its ID, or else nil. It starts and moves nothing.
func (c *Client) Latest(ctx context.Context, in api.Input) (latest *Status, err error) {
	_, pins, err := c.options.Workers.Place(in, false)
	if err != nil {
		return nil, err
	}
	digest, err := c.digest(in, pins)
	if err != nil {
		return nil, err
	}
	for _, id := range idsOf(in, digest) {
		switch found, err := c.Describe(ctx, id, ""); {
		case err != nil && !api.IsType(err, api.NotFound):
			return nil, err
		case found.digest != digest:
		case found.Open:
			return &found, nil
		case latest == nil || found.Started.After(latest.Started):
			latest = &found
		}
	}
	return latest, nil
}

// idsOf lists the IDs that a request's run may have.
func idsOf(in api.Input, digest string) []string {
	return []string{api.RunID(in), api.RunID(in) + "@" + digest[:8]}
}

// startOrAttach gives a run its usual ID if that is free. If another request
// has it, the run gets a longer one, and its locks decide whether it is busy.
func (c *Client) startOrAttach(ctx context.Context, in api.Input, digest string, request sdkclient.StartWorkflowOptions) (*Run, error) {
	ids := idsOf(in, digest)
	if in.Common().DryRun {
		ids = []string{dryRunPrefix + api.RunID(in) + "@" + strings.ToLower(rand.Text()[:8])}
		request.WorkflowExecutionTimeout = dryRunLimit
		if in.Workflow() == api.RunFleet {
			request.WorkflowExecutionTimeout = fleetDryRunLimit
		}
	}
	for {
		request.ID = ""
		for _, id := range ids {
			found, err := c.Describe(ctx, id, "")
			switch {
			case err != nil && !api.IsType(err, api.NotFound):
				return nil, err
			case found.Open && found.digest == digest:
				return c.run(found, true), nil
			case !found.Open && request.ID == "":
				request.ID = id
			}
		}
		if request.ID == "" {
			return nil, api.Errorf(api.ResourceBusy, "runs %s are open with other requests", strings.Join(ids, " and "))
		}
		var err error
		if in, err = c.storePages(ctx, in, request.TaskQueue); err != nil {
			return nil, err
		}
		// A call that was cut short could leave an open run that the caller does not know of.
		started, err := c.temporal.ExecuteWorkflow(context.WithoutCancel(ctx), request, in.Workflow(), in)
		if err == nil {
			report := api.NewReport(in.Workflow(), request.ID)
			return c.run(Status{Report: report, RunID: started.GetRunID(), Queue: request.TaskQueue, Open: true}, false), nil
		}
		if !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
			return nil, fmt.Errorf("start the run: %w", err)
		}
	}
}
