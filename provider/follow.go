package provider

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
)

// workerLimit is how long a run may lie unplanned before the provider asks whether it has a worker.
const workerLimit = 30 * time.Second

// apply runs a request, or carries on with its open run. It lets only the plan's steps go ahead.
func (s *site) apply(ctx context.Context, diags *diag.Diagnostics, in api.Input, approved plan) (api.Report, error) {
	report, err := s.carryOut(ctx, in, client.StartOptions{AwaitApproval: true}, approved.hashOf(in))
	warn(diags, "run "+report.ID, report.Warnings)
	return report, err
}

// carryOut follows a request's run to its end. It fails unless the request is true by then, or was a dry run that passed.
func (s *site) carryOut(call context.Context, in api.Input, how client.StartOptions, approved string) (api.Report, error) {
	session, err := s.session()
	if err != nil {
		return api.Report{}, err
	}
	if call.Err() != nil || s.interrupted.Load() {
		return api.Report{}, api.Errorf(api.Cancelled, "%s was not started: tofu was interrupted", api.RunID(in))
	}
	run, err := session.Runs.Start(call, in, how)
	if err != nil {
		return api.Report{}, err
	}
	defer run.Close()
	f := follower{site: s, runs: session.Runs, run: run, approved: approved, began: time.Now()}
	// Not the call's context: an undo goes on after Ctrl-C has ended that.
	err = f.follow(session.Context(), call)
	report := run.Status().Report
	if err == nil && report.Outcome.ExitCode() != api.ExitOK {
		err = unfinished{report}
	}
	return report, err
}

// follower gives a run the answers of whoever runs tofu.
type follower struct {
	site  *site
	runs  *client.Client
	run   *client.Run
	began time.Time
	// approved is the hash that tofu's plan has shown, and answered the last one that the run has had an answer to.
	approved, answered string
	cancelled          bool
	// declined says why the run's plan was turned down.
	declined error
}

func (f *follower) follow(ctx, call context.Context) error {
	if err := f.run.Resume(ctx); err != nil {
		return err
	}
	for status, err := range f.run.Watch(ctx) {
		switch {
		case err != nil || !status.Open || status.Outcome == api.Stuck || f.cancelled:
		case call.Err() != nil && !f.site.interrupted.Load():
			err = call.Err() // tofu has died, which is no reason to undo
		case f.site.interrupted.Load():
			err = f.run.RequestCancel(ctx)
			f.cancelled = err == nil
		case status.AwaitsApproval() && status.PlanHash != f.answered:
			err = f.answer(ctx, status)
		case status.PlanHash == "" && time.Since(f.began) > workerLimit:
			err = f.requireWorker(ctx, status)
		}
		if err != nil && !client.IsOutage(err) {
			return err
		}
	}
	if f.run.Status().Outcome.ExitCode() == api.ExitOK {
		return nil
	}
	return f.declined
}

func (f *follower) answer(ctx context.Context, status client.Status) (err error) {
	switch {
	case status.Waiting.Policy && (status.PlanHash == f.approved || f.approved == anyPlan):
		return api.Errorf(api.NotApproved, "the worker's policy holds run %s for approval, which an apply does not give", status.ID).
			WithHint("have it approved with `slipway approve %s --plan %s`, then run tofu again", text.Shell(status.ID), status.PlanHash)
	case status.PlanHash == f.approved:
		err = f.run.Approve(ctx, status.PlanHash)
	default:
		f.declined = errNotAsPlanned(status.Report)
		err = f.run.Abandon(ctx)
	}
	// If someone else has answered first, the next status shows what became of the run.
	if err == nil || api.IsType(err, api.RequestRejected) {
		f.answered, err = status.PlanHash, nil
	}
	return err
}

// anyPlan stands for the hash of a run that changes nothing, and so is started without waiting for approval.
const anyPlan = "any"

// requireWorker ends what would be a silent wait, since OpenTofu shows nothing of a call until it returns.
func (f *follower) requireWorker(ctx context.Context, status client.Status) error {
	f.began = time.Now()
	if err := f.runs.Examine(ctx, &status); err != nil || !status.Stalled() {
		return err
	}
	return api.Errorf(api.InvalidSettings, "run %s has no worker on task queue %s", status.ID, status.Queue).
		WithHint("start `slipway serve`, then run tofu again")
}
