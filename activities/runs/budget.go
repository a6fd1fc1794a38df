package runs

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"

	"github.com/slipway-dev/slipway/internal/budget"
)

// A claim on a cluster's disruption budget is kept in the lock table, so that it ends with its run. Its
// ID holds the claim itself, and the run's, so that no two collide: the budget decides between them.

func budgetPrefix(cluster string) string { return "out/" + cluster + "/" }

// HoldBudget enters the calling run's claim. BudgetClaims must follow, since another run may have entered one just before.
func (c *Client) HoldBudget(ctx context.Context, cluster string, wanted budget.Claim) error {
	encoded, err := json.Marshal(wanted)
	if err != nil {
		return err
	}
	own := caller(ctx)
	own.Token, own.Locks = rand.Text(), []string{budgetPrefix(cluster) + own.Run + "/" + string(encoded)}
	_, err = c.take(ctx, []*claim{own})
	return err
}

// DropBudget takes back the calling run's claim on a node.
func (c *Client) DropBudget(ctx context.Context, cluster, nodeID string) error {
	entries, claims, err := c.budgetEntries(ctx, cluster)
	var tokens []string
	for i, entry := range entries {
		if entry.sameHolder(caller(ctx)) && claims[i].Node.ID == nodeID {
			tokens = append(tokens, entry.Token)
		}
	}
	if len(tokens) == 0 {
		return err
	}
	return c.write(ctx, change{Drop: tokens})
}

// BudgetClaims returns the claims of the open runs.
func (c *Client) BudgetClaims(ctx context.Context, cluster string) (held []budget.Claim, err error) {
	entries, claims, err := c.budgetEntries(ctx, cluster)
	if err != nil {
		return nil, err
	}
	holders, err := c.holdersOf(ctx, entries)
	if err != nil {
		return nil, err
	}
	for i, entry := range entries {
		holder := holders.of(entry)
		if claims[i].Holder, claims[i].Stuck = "run "+holder.ID, holder.Stuck; holder.Stuck {
			claims[i].Holder = "the stuck run " + holder.ID
		}
		if holder.ID != "" {
			held = append(held, claims[i])
		}
	}
	// Otherwise each node of a roll would ask after all those before it.
	if stale := holders.stale(); len(stale) > 0 {
		err = c.write(ctx, change{Drop: stale})
	}
	return held, err
}

func (c *Client) budgetEntries(ctx context.Context, cluster string) (entries []*claim, claims []budget.Claim, err error) {
	log, err := c.readLog(ctx, "")
	for id, entry := range log.table {
		var held budget.Claim
		if encoded, ours := strings.CutPrefix(id, budgetPrefix(cluster)+entry.Run+"/"); ours && json.Unmarshal([]byte(encoded), &held) == nil {
			entries, claims = append(entries, entry), append(claims, held)
		}
	}
	return entries, claims, err
}
