package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

//workflowcheck:activity

// planPage plans the rows of one page side by side, on one look at the site.
func (p *planner) planPage(ctx context.Context, page []*row) error {
	look := maas.Batched(ctx, p.began)
	// Most rows that name no machine are explained by an earlier run, and the search for a slip in each would be dear.
	if err := p.preview(maas.WithoutNearestNames(look), page); err != nil {
		return err
	}
	for _, r := range page {
		// A machine that an earlier fleet has renamed is no longer found, so there is nothing to compare.
		mayBeRenamed := r.missing() || r.Error != nil && r.Error.Type == api.IdentityMismatch
		if !p.Again && (!p.action.Harmless || mayBeRenamed) {
			p.earlier.spare(ctx, r)
		}
	}
	if err := p.excuseRemoved(ctx, where(page, (*row).missing)); err != nil {
		return err
	}
	if err := p.preview(look, where(page, func(r *row) bool { return r.missing() || r.earlier != api.WorkDone{} })); err != nil {
		return err
	}
	if p.Options.DryRun {
		return nil
	}
	return p.heedLocks(ctx, where(page, func(r *row) bool { return r.finishedBy == "" }))
}

// preview plans each row. It fails only for what concerns them all.
func (p *planner) preview(ctx context.Context, rows []*row) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	direct := task.Directly(ctx, maas.System, stop)
	var planning sync.WaitGroup
	for _, r := range rows {
		planning.Go(func() {
			r.input.Common().Under(p.Options)
			r.preview = p.action.Workflow.Preview(r.input, p.Basis, r.earlier, direct, time.Now())
			r.Steps, r.Warnings, r.Error, r.Ticket = r.preview.Steps, r.preview.Warnings, nil, r.preview.Ticket
			switch {
			case r.preview.Error != nil:
				r.refuse(r.preview.Error)
			case len(r.Steps) == 0:
				r.Outcome = api.Unchanged
			default:
				r.Outcome = api.Planned
			}
		})
	}
	planning.Wait()
	return context.Cause(ctx)
}

// missing is true for a row that names no machine, whether or not it may.
func (r *row) missing() bool {
	unexplained := r.Error != nil && r.Error.Type == api.NotFound || r.Outcome == api.Unchanged && slices.Equal(r.Warnings, r.preview.Warnings)
	return unexplained && len(r.Locks) == 0 && r.Approved.Target == api.Target{}
}

// heedLocks refuses the rows whose machine another run has, since no plan holds for a machine that is being changed.
// A row that may wait for a lock does so here, and is then planned again.
func (p *planner) heedLocks(ctx context.Context, rows []*row) error {
	patient := func(r *row) bool { return time.Since(p.began) < time.Duration(r.input.Common().WaitForLock) }
	// The run that a preview has met may have ended since, and left no lock to find.
	met := where(rows, func(r *row) bool { return r.Error != nil && r.Error.Type == api.ResourceBusy })
	for ; ; met = nil {
		busy, err := p.refuseBusy(ctx, rows)
		rows = where(rows, func(r *row) bool { return patient(r) && (slices.Contains(busy, r) || slices.Contains(met, r)) })
		if err != nil || len(rows) == 0 {
			return err
		}
		err = task.Poll(ctx, func() (string, error) {
			busy, err := p.refuseBusy(ctx, rows)
			if busy = where(busy, patient); len(busy) == 0 {
				return "", err
			}
			return fmt.Sprintf("%s: %s", busy[0].Name, busy[0].Error.Message), err
		})
		if err = errors.Join(err, p.preview(maas.Batched(ctx, time.Now()), rows)); err != nil {
			return err
		}
	}
}

// refuseBusy returns the rows that it has refused.
func (p *planner) refuseBusy(ctx context.Context, rows []*row) (busy []*row, err error) {
	var locks []string
	for _, r := range rows {
		locks = append(locks, r.Locks...)
	}
	holders, err := p.temporal.LockHolders(ctx, locks)
	for _, r := range rows {
		if i := slices.IndexFunc(r.Locks, func(id string) bool { return holders[id] != runs.Holder{} }); i >= 0 {
			r.refuse(r.preview.Busy(r.Locks[i], holders[r.Locks[i]]))
			busy = append(busy, r)
		}
	}
	return busy, err
}

func where(rows []*row, holds func(*row) bool) []*row {
	return slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return !holds(r) })
}
