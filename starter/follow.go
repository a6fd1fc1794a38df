package starter

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/starter/view"
)

const (
	followInterval = 100 * time.Millisecond
	fleetInterval  = 300 * time.Millisecond
)

// consent is what a command does when its run waits for approval.
type consent int

const (
	consentMissing consent = iota
	consentAsked
	consentGiven
	// consentElsewhere leaves it to `slipway approve`.
	consentElsewhere
)

// following says how to follow a run.
type following struct {
	consent       consent
	check, detach bool
	// report is the file for a fleet's machines, if one is wanted.
	report string
	// decided is the hash of a plan that has had its answer.
	decided string
}

func (a *app) interactive() bool { return view.IsTerminal(a.Stdin) && view.IsTerminal(a.Stderr) }

// consentBy is the consent of a command that joins an open run.
func (a *app) consentBy(yes bool) consent {
	switch {
	case yes:
		return consentGiven
	case a.interactive():
		return consentAsked
	default:
		return consentMissing
	}
}

// follow shows a run until it is closed or stuck, and ends the command with its report.
func (s *session) follow(ctx context.Context, o *observation, how following) error {
	id, runID := o.report.ID, o.runID
	if link := s.link(id, runID); link != "" {
		s.err.Note("Web UI: %s", link)
	}

	progress := view.NewProgress(s.err)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	closed := s.whenClosed(watching, o)
	for {
		progress.Show(o.report, o.trouble)
		if !o.open || o.report.Outcome == api.Stuck {
			saved := how.report == "" || s.saveFleetReport(ctx, progress, o, how.report)
			code := s.finish(progress, o.report, how.check)
			if !saved && code == api.ExitOK {
				return exit(api.ExitNoOutcome)
			}
			return code
		}
		if how.detach && (how.consent != consentAsked || how.decided != "") {
			return s.leave(progress, o.report)
		}
		var answers <-chan bool
		var err error
		if wait := o.report.Waiting; wait != nil && wait.Approval && how.decided != o.report.PlanHash {
			how.decided = o.report.PlanHash
			answers, err = s.seekApproval(o.report, how.consent)
		}
		if err == nil {
			err = s.pause(ctx, o, progress, answers, closed)
		}
		if err == nil {
			var next *observation
			if next, err = s.observeWhole(ctx, id, runID); err == nil {
				o = next
			} else if isOutage(err) {
				o.trouble, err = temporalAway, nil
			}
		}
		if errors.Is(context.Cause(ctx), errSignalled) {
			return s.leave(progress, o.report)
		}
		if err != nil {
			progress.Close()
			return err
		}
	}
}

// whenClosed yields once when the run has closed, so that the last look need not wait its turn.
func (s *session) whenClosed(ctx context.Context, o *observation) <-chan struct{} {
	closed := make(chan struct{}, 1)
	events := s.Client.GetWorkflowHistory(ctx, o.report.ID, o.runID, true, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
	go func() {
		events.HasNext() // however it ends, the next look tells
		closed <- struct{}{}
	}()
	return closed
}

// pause waits for the next look, and meanwhile passes on what the user says.
func (s *session) pause(ctx context.Context, o *observation, progress *view.Progress, answers <-chan bool, closed <-chan struct{}) error {
	var next <-chan time.Time
	if answers != nil {
		closed = nil // the question stays until it is answered
	} else {
		next = time.After(followInterval)
		if o.report.Workflow == api.RunFleet {
			next = time.After(fleetInterval)
		}
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-next:
		return nil
	case <-closed:
		return nil
	case err := <-s.cancelled:
		progress.Note("Cancelling: finishing any irreversible step that has begun, and undoing what can be undone. Press Ctrl-C again to leave that for later.")
		if isOutage(err) {
			err = throughOutage(ctx, progress, o.report, func() error { return s.Client.CancelWorkflow(ctx, o.report.ID, o.runID) })
		}
		if _, ended := errors.AsType[*serviceerror.NotFound](err); ended {
			return nil
		}
		return err
	case yes := <-answers:
		return ignoreRefusal(throughOutage(ctx, progress, o.report, func() error {
			if !yes {
				return s.update(ctx, o, api.UpdateAbandon)
			}
			return s.update(ctx, o, api.UpdateApprove, api.Approval{PlanHash: o.report.PlanHash, By: s.who()})
		}))
	}
}

// ignoreRefusal is for an answer that came after someone else's: the next look shows what became of the run.
func ignoreRefusal(err error) error {
	if api.IsType(err, api.RequestRejected) {
		return nil
	}
	return err
}

// seekApproval returns where the answer will come from, or nil if it is not this command's to give.
func (s *session) seekApproval(report api.Report, c consent) (<-chan bool, error) {
	answers := make(chan bool, 1)
	switch c {
	case consentGiven:
		answers <- true
	case consentAsked:
		return s.confirm(), nil
	case consentElsewhere:
		s.err.Note("To go ahead: slipway approve %s --plan %s", text.Shell(report.ID), report.PlanHash)
		return nil, nil
	default:
		return nil, errNobodyToAsk()
	}
	return answers, nil
}

// confirm asks at the terminal.
func (a *app) confirm() <-chan bool {
	a.err.Prompt("Go ahead? [y/N] ")
	answers := make(chan bool, 1)
	go func() {
		answer, _ := bufio.NewReader(a.Stdin).ReadString('\n')
		answer = strings.ToLower(strings.TrimSpace(answer))
		answers <- answer == "y" || answer == "yes"
	}()
	return answers
}

// update sends an update and waits until the run has taken it.
func (s *session) update(ctx context.Context, o *observation, name string, args ...any) error {
	handle, err := s.Client.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: o.report.ID, RunID: o.runID, UpdateName: name, Args: args, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = handle.Get(ctx, nil)
	}
	if refusal, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return api.Errorf(api.RequestRejected, "cannot %s %s: %s", name, o.report.ID, refusal.Message())
	}
	if _, closed := errors.AsType[*serviceerror.NotFound](err); closed {
		return api.Errorf(api.RequestRejected, "cannot %s %s: it has ended", name, o.report.ID)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", name, o.report.ID, err)
	}
	return nil
}

func (s *session) finish(progress *view.Progress, report api.Report, check bool) exit {
	progress.Close()
	s.err.Ending(report)
	if s.json {
		s.out.JSON(report)
	}
	if check && report.Outcome == api.Planned && len(report.Steps) > 0 {
		return exit(api.ExitDrift)
	}
	return exit(report.Outcome.ExitCode())
}

// leave ends the command while its run is still open.
func (s *session) leave(progress *view.Progress, report api.Report) error {
	progress.Close()
	s.err.Note("The run is still open. To follow it to its end: slipway resume %s", text.Shell(report.ID))
	if s.json {
		s.out.JSON(report)
	}
	return exit(api.ExitNoOutcome)
}
