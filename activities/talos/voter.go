package talos

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// The activities on a control plane that goes down for a while, and stays a member of etcd.
var (
	// JudgeAbsence probes every voter, and fails unless etcd can do without the target.
	JudgeAbsence = task.Read(Tasks, "TalosJudgeAbsence", "Probe every etcd voter", (*Client).judgeAbsence)
	// AwaitCaughtUp waits until a member is healthy again, and has applied all that the leader had.
	AwaitCaughtUp = task.Wait(Tasks, "TalosAwaitCaughtUp", (*Client).awaitCaughtUp)
)

// Absence is the input of JudgeAbsence.
type Absence struct {
	Target
	AllowOutage bool `json:"allow_outage,omitempty"`
	// OnlyFind asks only which member the target is.
	OnlyFind bool `json:"only_find,omitempty"`
}

// Voter is the result of JudgeAbsence.
type Voter struct {
	Member
	Voters      int  `json:"voters"`
	CanSnapshot bool `json:"can_snapshot,omitempty"`
}

func (c *Client) judgeAbsence(ctx context.Context, in Absence) (Voter, error) {
	e, _, err := c.health(ctx, in.Via)
	if err != nil {
		return Voter{}, err
	}
	member, err := e.MemberOf(in.Machine)
	switch {
	case err != nil:
		return Voter{}, err
	case member == nil:
		// It would join with its next boot, which is a change of membership that nobody has asked for.
		return Voter{}, api.Errorf(api.IdentityMismatch, "%s is a control plane, but no member of etcd", in.Name()).
			WithHint("remove it with `slipway cluster scale-down %s`, and add it again", text.Shell(in.Name()))
	case !in.OnlyFind:
		err = e.Spare(member.ID, in.AllowOutage)
	}
	return Voter{Member: *member, Voters: e.Voters(), CanSnapshot: task.SnapshotDir(ctx) != ""}, retryIfNoQuorum(ctx, err)
}

// CatchingUp is the input of AwaitCaughtUp.
type CatchingUp struct {
	Target
	Member string `json:"member"`
}

func (c *Client) awaitCaughtUp(ctx context.Context, in CatchingUp) (task.None, error) {
	var goal uint64
	return task.None{}, task.Poll(ctx, func() (string, error) {
		e, _, err := c.health(ctx, in.Via)
		if err != nil {
			return "", err
		}
		own := slices.IndexFunc(e.Members, func(m Member) bool { return m.ID == in.Member })
		leader := slices.IndexFunc(e.Members, func(m Member) bool { return m.Leader })
		switch {
		case own < 0:
			return "", api.Errorf(api.NotBack, "etcd no longer lists member %s, which %s was", in.Member, in.Name()).WithHint("see `talosctl etcd members`")
		case !e.Members[own].Healthy:
			return "its etcd is not healthy: " + e.Members[own].Why, nil
		case leader < 0:
			return "etcd has no leader", nil
		}
		if goal = cmp.Or(goal, e.Members[leader].applied); e.Members[own].applied < goal {
			return fmt.Sprintf("its etcd is %d entries behind the leader", goal-e.Members[own].applied), nil
		}
		return "", nil
	})
}
