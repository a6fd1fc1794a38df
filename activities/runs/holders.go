package runs

import (
	"context"
	"encoding/json"
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"golang.org/x/sync/errgroup"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/memo"
)

// The activities that ask who holds a lock.
var (
	// Holders is LockHolders.
	Holders = task.Read(Tasks, "FindLockHolders", "Find who holds the locks", (*Client).LockHolders)
	// FindHolder returns who holds a lock, or nobody.
	FindHolder = task.Read(Tasks, "FindLockHolder", "Find who holds the lock", (*Client).findHolder)
	// AwaitLock waits until FindHolder would return nobody.
	AwaitLock = task.Wait(Tasks, "AwaitLock", (*Client).awaitLock)
	// AwaitTurn is AwaitLock that also ends when the holder is stuck.
	AwaitTurn = task.Wait(Tasks, "AwaitTurn", (*Client).awaitTurn)
)

// lookups is how many workflows are described at once.
const lookups = 8

// Holder is the run that holds a lock. Its ID is empty when none does.
type Holder struct {
	ID    string `json:"id,omitempty"`
	Stuck bool   `json:"stuck,omitempty"`
	// Fleet is the ID of the fleet that the run belongs to, if it does.
	Fleet string `json:"fleet,omitempty"`
}

// holderIn returns nobody unless the workflow is open.
func holderIn(info *workflowpb.WorkflowExecutionInfo) Holder {
	if info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return Holder{}
	}
	holder := Holder{ID: info.GetExecution().GetWorkflowId(), Stuck: memo.Read(info.GetMemo()).Outcome == api.Stuck}
	_ = json.Unmarshal(info.GetMemo().GetFields()[api.MemoFleet].GetData(), &holder.Fleet) // most runs have none
	return holder
}

// holderOf returns nobody for a claim that is not live.
func (c *Client) holderOf(ctx context.Context, has *claim) (Holder, error) {
	run, err := c.describe(ctx, has.ID, has.Run)
	if err != nil || run != nil || has.Window == "" {
		return holderIn(run), err
	}
	window, err := c.open(ctx, has.Window, "")
	if err != nil || window != nil {
		return Holder{ID: has.ID, Fleet: holderIn(window).Fleet}, err
	}
	// The window may have started the run just before it closed.
	run, err = c.describe(ctx, has.ID, "")
	return holderIn(run), err
}

// claimHolders has the holder of each of some claims, by token.
type claimHolders map[string]Holder

func (h claimHolders) of(has *claim) Holder {
	if has == nil {
		return Holder{}
	}
	return h[has.Token]
}

// stale lists the tokens of the claims that are not live.
func (h claimHolders) stale() (tokens []string) {
	for token, holder := range h {
		if holder.ID == "" {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

func (c *Client) holdersOf(ctx context.Context, claims []*claim) (claimHolders, error) {
	found := make([]Holder, len(claims))
	var group errgroup.Group
	group.SetLimit(lookups)
	for i, has := range claims {
		group.Go(func() (err error) {
			found[i], err = c.holderOf(ctx, has)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	holders := claimHolders{}
	for i, has := range claims {
		holders[has.Token] = found[i]
	}
	return holders, nil
}

// rivalsOf looks up the holders of the claims that stand in the way of these.
func (c *Client) rivalsOf(ctx context.Context, t table, claims ...*claim) (claimHolders, error) {
	var rivals []*claim
	for _, own := range claims {
		for _, id := range own.Locks {
			if rival := t.rival(id, own); rival != nil && !slices.Contains(rivals, rival) {
				rivals = append(rivals, rival)
			}
		}
	}
	return c.holdersOf(ctx, rivals)
}

// inTable returns the holders of those locks that the table gives to another run than the caller.
func (c *Client) inTable(ctx context.Context, lockIDs ...string) (map[string]Holder, error) {
	log, err := c.readLog(ctx, "")
	if err != nil {
		return nil, err
	}
	own := caller(ctx)
	own.Locks = lockIDs
	holders, err := c.rivalsOf(ctx, log.table, own)
	held := map[string]Holder{}
	for _, id := range lockIDs {
		if holder := holders.of(log.table.rival(id, own)); holder.ID != "" {
			held[id] = holder
		}
	}
	return held, err
}

// LockHolders returns, by lock ID, the holders of those locks that another run holds. It writes nothing.
func (c *Client) LockHolders(ctx context.Context, lockIDs []string) (map[string]Holder, error) {
	held, err := c.inTable(ctx, lockIDs...)
	if err != nil {
		return nil, err
	}
	return held, c.addChildLocks(ctx, lockIDs, held)
}

func (c *Client) findHolder(ctx context.Context, lockID string) (Holder, error) {
	if holder, err := c.findChildHolder(ctx, lockID); err != nil || holder.ID != "" {
		return holder, err
	}
	held, err := c.inTable(ctx, lockID)
	return held[lockID], err
}

func (c *Client) awaitLock(ctx context.Context, lockID string) (task.None, error) {
	return task.None{}, c.awaitHolder(ctx, lockID, false)
}

func (c *Client) awaitTurn(ctx context.Context, lockID string) (task.None, error) {
	return task.None{}, c.awaitHolder(ctx, lockID, true)
}

func (c *Client) awaitHolder(ctx context.Context, lockID string, orStuck bool) error {
	return task.Poll(ctx, func() (string, error) {
		holder, err := c.findHolder(ctx, lockID)
		if holder.ID == "" || holder.Stuck && orStuck {
			return "", err
		}
		return "held by " + holder.ID, nil
	})
}

// LocksOf lists the locks that the table gives to a run, and that are live.
func (c *Client) LocksOf(ctx context.Context, id, runID string) (lockIDs []string, err error) {
	log, err := c.readLog(ctx, "")
	if err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(log.table.whole().Add, func(has *claim) bool { return !has.sameHolder(&claim{ID: id, Run: runID}) })
	holders, err := c.holdersOf(ctx, own)
	for _, has := range own {
		if holders.of(has).ID != "" {
			lockIDs = append(lockIDs, has.Locks...)
		}
	}
	return lockIDs, err
}
