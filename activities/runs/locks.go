package runs

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/slipway-dev/slipway/activities/task"
)

// The activities that write to the lock table. Each is harmless to repeat.
var (
	// TakeLocks gives the run all the locks or none.
	TakeLocks = task.Read(Tasks, "TakeLocks", "Take the locks", (*Client).takeLocks)
	// ReleaseLocks frees what was taken under these tokens. A run that closes need not call it.
	// It is local, because `abandon` runs a worker that takes no other activities.
	ReleaseLocks = task.Read(Tasks, "ReleaseLocks", "Release the locks", (*Client).releaseLocks).Locally()
	// Reserve takes locks for runs that the calling workflow is about to start, and returns the IDs of
	// those that got all theirs. Until its run exists, a reservation lasts while the caller's workflow ID is open.
	Reserve = task.Read(Tasks, "ReserveLocks", "Take the locks of the next machines", (*Client).reserve)
)

// Taking is the input of TakeLocks.
type Taking struct {
	// Token is one that the run has not released before, and that no other run has.
	Token string   `json:"token"`
	Locks []string `json:"locks"`
}

// Conflict is a lock that another run holds. It is zero if there is none.
type Conflict struct {
	Lock   string `json:"lock,omitempty"`
	Holder Holder `json:"holder,omitzero"`
}

// Reservation is the workflow ID that a run will have, and its locks.
type Reservation struct {
	ID    string   `json:"id"`
	Locks []string `json:"locks"`
}

func (c *Client) takeLocks(ctx context.Context, in Taking) (Conflict, error) {
	own := caller(ctx)
	own.Token, own.Locks = in.Token, in.Locks
	conflicts, err := c.take(ctx, []*claim{own})
	return conflicts[own], err
}

func (c *Client) releaseLocks(ctx context.Context, tokens []string) (task.None, error) {
	return task.None{}, c.write(ctx, change{Drop: tokens})
}

func (c *Client) reserve(ctx context.Context, batch []Reservation) (granted []string, err error) {
	claims := make([]*claim, len(batch))
	for i, r := range batch {
		// A new token each time: an earlier reservation may have been judged stale while its window was closed.
		claims[i] = &claim{Token: rand.Text(), ID: r.ID, Window: caller(ctx).ID, Locks: r.Locks}
	}
	conflicts, err := c.take(ctx, claims)
	if err != nil {
		return nil, err
	}
	for _, reserved := range claims {
		if _, refused := conflicts[reserved]; !refused {
			granted = append(granted, reserved.ID)
		}
	}
	return granted, nil
}

// caller is an empty claim of the run that the activity works for.
func caller(ctx context.Context) *claim {
	owner := task.ScopeOf(ctx).Owner
	return &claim{ID: owner.ID, Run: owner.Run}
}

// take enters the claims in the table, and returns what stood in the way of those that it could not.
func (c *Client) take(ctx context.Context, claims []*claim) (map[*claim]Conflict, error) {
	log, err := c.readLog(ctx, "")
	if err != nil {
		return nil, err
	}
	before, conflicts := log.table, map[*claim]Conflict{}
	for open, round := slices.Clone(claims), 0; ; round++ {
		open = slices.DeleteFunc(open, log.table.grants)
		holders, err := c.rivalsOf(ctx, log.table, open...)
		if err != nil {
			return nil, err
		}
		open = slices.DeleteFunc(open, func(own *claim) bool {
			for _, id := range own.Locks {
				if holder := holders.of(log.table.rival(id, own)); holder.ID != "" {
					conflicts[own] = Conflict{Lock: id, Holder: holder}
					return true
				}
			}
			return false
		})
		if len(open) == 0 {
			break
		}
		// A write does not show while the log is being compacted.
		time.Sleep(min(time.Duration(round*round)*10*time.Millisecond, time.Second))
		if err := c.write(ctx, change{Drop: holders.stale(), Add: open}); err != nil {
			return nil, err
		}
		if log, err = c.readLog(ctx, ""); err != nil {
			return nil, err
		}
	}
	if err := c.yieldToChildLocks(ctx, before, claims, conflicts); err != nil {
		return nil, err
	}
	c.compactIfLong(ctx, log)
	return conflicts, nil
}
