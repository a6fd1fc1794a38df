package zos

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities of an update, in order.
var (
	// SetHash puts the new hash in the contract.
	SetHash = task.Change(Tasks, "ZOSSetHash", "Put the new hash in the contract", (*Client).setHash)
	// RestoreHash puts the old one back, only if the node has queued nothing.
	RestoreHash = task.Change(Tasks, "ZOSRestoreHash", "Put the old hash back", (*Client).restoreHash)
	// AwaitChain gives the node's view of the chain time to catch up, and then checks all that Send will.
	AwaitChain = task.Wait(Tasks, "ZOSAwaitChain", (*Client).awaitChain)
	// Send has the node accept the update once, however often it is repeated.
	Send = task.Change(Tasks, "ZOSSendUpdate", "Send the update", (*Client).send)
	// AwaitEntries reads the log until the job is accounted for. At its deadline it returns what it has.
	AwaitEntries = task.Wait(Tasks, "ZOSAwaitEntries", (*Client).awaitEntries)
)

// Update is a plan with the input that gave it. From these and the node's own copy, the same document can always be made again.
type Update struct {
	Plan  Plan                      `json:"plan"`
	Input api.UpdateDeploymentInput `json:"input"`
}

func errChangedMeanwhile(plan Plan, what string) *api.Error {
	return api.Errorf(api.ChangedMeanwhile, "%s of deployment %d changed during the run", what, plan.Contract).
		WithHint("another client or the node itself did that; see `slipway deployment show %d`, and start again", plan.Contract)
}

// document makes the planned document again, if the deployment is still what it was planned from.
func (c *Client) document(ctx context.Context, u Update, current deployment) (deployment, error) {
	if current.Version+1 != u.Plan.Version {
		return deployment{}, errChangedMeanwhile(u.Plan, "the version")
	}
	d, err := c.draft(ctx, u.Input, current, u.Plan.Release)
	if api.IsType(err, api.NotFound) || err == nil && d.next.hash(u.Plan.Release) != u.Plan.New.Hash {
		err = errChangedMeanwhile(u.Plan, "a workload")
	}
	return d.next, err
}

// requireHash reads the contract, which must hold one of the hashes.
func (c *Client) requireHash(ctx context.Context, plan Plan, hash, orHash string) (contract, error) {
	terms, err := c.contract(ctx, plan.Contract)
	switch {
	case err != nil:
		return terms, err
	case terms.unpaid:
		return terms, errUnpaid(plan.Contract)
	case terms.Hash != hash && terms.Hash != orHash:
		return terms, errChangedMeanwhile(plan, "the contract")
	default:
		return terms, nil
	}
}

func (c *Client) setHash(ctx context.Context, u Update) (task.None, error) {
	// A rival's job may be queued by now, and it needs the hash to stay.
	current, err := c.get(ctx, u.Plan.Address)
	if err == nil {
		_, err = c.document(ctx, u, current)
	}
	if err != nil {
		return task.None{}, err
	}
	terms, err := c.requireHash(ctx, u.Plan, u.Plan.Old.Hash, u.Plan.New.Hash)
	if err != nil || terms.Stamp == u.Plan.New {
		return task.None{}, err
	}
	return task.None{}, c.stamp(ctx, u.Plan.Contract, u.Plan.New)
}

func (c *Client) restoreHash(ctx context.Context, plan Plan) (task.None, error) {
	terms, err := c.contract(ctx, plan.Contract)
	if api.IsType(err, api.NotFound) || err == nil && (terms.Hash != plan.New.Hash || terms.Stamp == plan.Old) {
		return task.None{}, nil // cancelled, never written, or a rival's by now
	}
	if err != nil {
		return task.None{}, err
	}
	current, err := c.get(ctx, plan.Address)
	if err != nil {
		return task.None{}, err
	}
	if current.Version >= plan.Version {
		return task.None{}, api.Errorf(api.JobMayBeQueued, "the node has accepted version %d meanwhile, so slipway will not move the hash again", current.Version).
			WithHint("see `slipway deployment show %d`, then abandon the run", plan.Contract)
	}
	return task.None{}, c.stamp(ctx, plan.Contract, plan.Old)
}

// awaitChain returns the length of the log just before the update is sent.
func (c *Client) awaitChain(ctx context.Context, u Update) (length int, err error) {
	task.Seen(ctx, fmt.Sprintf("a node's view may be %s behind", c.lag))
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-time.After(c.lag):
	}
	err = task.Poll(ctx, func() (string, error) {
		log, err := c.changes(ctx, u.Plan.Address)
		if length = len(log); err == nil {
			_, _, err = c.readyToSend(ctx, u)
		}
		return "", err
	})
	return length, err
}

// readyToSend returns the signed document, or says that the node has it already.
func (c *Client) readyToSend(ctx context.Context, u Update) (next deployment, accepted bool, err error) {
	identity, _, err := c.identity(ctx)
	if err != nil {
		return next, false, err
	}
	current, err := c.get(ctx, u.Plan.Address)
	if err != nil {
		return next, false, err
	}
	if current.Version == u.Plan.Version && current.signedFor(identity, u.Plan.New.Hash) {
		return next, true, nil
	}
	if next, err = c.document(ctx, u, current); err != nil {
		return next, false, err
	}
	if _, err := c.requireHash(ctx, u.Plan, u.Plan.New.Hash, ""); err != nil {
		return next, false, err
	}
	return next, false, next.sign(identity, u.Plan.New.Hash)
}

func (c *Client) send(ctx context.Context, u Update) (task.None, error) {
	next, accepted, err := c.readyToSend(ctx, u)
	if accepted || err != nil {
		return task.None{}, err
	}
	_, err = call[value](ctx, c, u.Plan.Address, "zos.deployment.update", next)
	said, refused := errors.AsType[verdictOfNode](err)
	switch {
	case refused && strings.Contains(string(said), "expecting deployment version"):
		// An earlier copy has just arrived, or a rival's. The next look tells which.
		return task.None{}, task.Again(err)
	case refused:
		return task.None{}, api.Errorf(api.NodeRefused, "node %d refused the update: %s", u.Plan.Node, said)
	default:
		return task.None{}, err
	}
}

func (c *Client) awaitEntries(ctx context.Context, plan Plan) (j Judgement, err error) {
	j = judge(plan.Predictions, plan.Version, nil)
	err = task.Poll(ctx, func() (string, error) {
		log, err := c.changes(ctx, plan.Address)
		if err != nil {
			return "", err
		}
		// Redacted only once judged: a secret may be a word that the node's own messages have.
		j = plan.judge(log[min(plan.LogLength, len(log)):])
		j.Dropped = task.Redact(ctx, j.Dropped)
		for i := range j.Workloads {
			j.Workloads[i].Detail = task.Screen(ctx, j.Workloads[i].Detail)
		}
		return j.Pending, nil
	})
	if api.IsType(err, api.TimedOut) && j.Pending != "" {
		return j, nil
	}
	return j, err
}

// Silent is the verdicts of an update that the node may have, before it has said anything.
func (p Plan) Silent() []api.WorkloadVerdict { return judge(p.Predictions, p.Version, nil).Workloads }
