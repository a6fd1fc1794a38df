package talos

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"google.golang.org/grpc/codes"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that take a control plane out of etcd.
var (
	// MoveLeadership makes sure that another member leads.
	MoveLeadership = task.Change(Tasks, "TalosMoveLeadership", "Move etcd's leadership", (*Client).moveLeadership)
	// JudgeLeave probes every voter, and returns the target's member if it has one that may go.
	JudgeLeave = task.Read(Tasks, "TalosJudgeLeave", "Probe every etcd voter", (*Client).judgeLeave)
	// Leave probes every voter again, and removes the target's member if it has one.
	Leave = task.Change(Tasks, "TalosLeave", "Remove the member from etcd", (*Client).leave)
	// AwaitLeft waits until the members that stay have quorum without the target.
	AwaitLeft = task.Wait(Tasks, "TalosAwaitLeft", (*Client).awaitLeft)
)

// departure is a removal that the quorum rule allows now.
type departure struct {
	// member is nil if the target has none.
	member *Member
	rest   Etcd
}

func (c *Client) depart(ctx context.Context, t Target) (departure, error) {
	e, _, err := c.health(ctx, t.Via)
	if err != nil {
		return departure{}, err
	}
	member, err := e.MemberOf(t.Machine)
	if member == nil {
		return departure{rest: e}, err
	}
	if t.State != Configured && member.MachineID != "" {
		return departure{}, api.Errorf(api.MachineNotDead, "%s was taken for gone, but its etcd member %s answers", t.Name(), member.ID).
			WithHint("start a new run, which plans for what is there now")
	}
	rest, err := e.Remove(member.ID)
	return departure{member, rest}, err
}

// retryIfNoQuorum has a lost quorum checked once more, since it may be only an election.
func retryIfNoQuorum(ctx context.Context, err error) error {
	if task.Attempt(ctx) == 1 && (api.IsType(err, api.QuorumLost) || api.IsType(err, api.QuorumAtRisk)) {
		return task.Again(err)
	}
	return err
}

func (c *Client) judgeLeave(ctx context.Context, t Target) (*Member, error) {
	d, err := c.depart(ctx, t)
	return d.member, retryIfNoQuorum(ctx, err)
}

func (c *Client) moveLeadership(ctx context.Context, t Target) (task.None, error) {
	d, err := c.depart(ctx, t)
	if err == nil && d.member != nil && d.member.Leader {
		_, err = c.act(ctx, t, func(ctx context.Context, talos *client.Client, _ Machine) error { return forfeit(ctx, talos, t) })
	}
	return task.None{}, retryIfNoQuorum(ctx, err)
}

// forfeit has a deadline of its own: Talos picks the successor blindly, and a dead one hangs the call.
func forfeit(ctx context.Context, talos *client.Client, t Target) error {
	brief, cancel := context.WithTimeout(ctx, probeTime(ctx))
	defer cancel()
	_, refused := talos.EtcdForfeitLeadership(brief, &machineapi.EtcdForfeitLeadershipRequest{})
	status, err := localStatus(ctx, talos)
	switch {
	case err != nil:
		return classify(err, "give its etcd's status", t.Name())
	case status.GetLeader() != status.GetMemberId():
		return nil
	case refused == nil:
		refused = errors.New("it took the request")
	}
	err = api.Errorf(api.LeadershipNotMoved, "%s is still etcd's leader, so its leaving would stall writes: %s", t.Name(), words(refused)).
		WithHint("Talos passes the leadership to the first other etcd member, even a learner or a dead one; repair or remove that member first")
	if task.Attempt(ctx) == 1 || client.StatusCode(refused) == codes.Unavailable {
		return task.Again(err)
	}
	return err
}

func (c *Client) leave(ctx context.Context, t Target) (task.None, error) {
	d, err := c.depart(ctx, t)
	if err != nil || d.member == nil {
		return task.None{}, err
	}
	if d.member.Healthy {
		err = c.askToLeave(ctx, t, *d.member)
	} else {
		err = c.removeByID(ctx, d)
	}
	if err != nil && !task.IsFinal(err) {
		// The survivors' list decides, never the reply: a leave cannot be repeated.
		if e, _, unread := c.members(ctx, t.Via); unread == nil && !slices.ContainsFunc(e.Members, func(m Member) bool { return m.ID == d.member.ID }) {
			return task.None{}, nil
		}
	}
	return task.None{}, err
}

func (c *Client) askToLeave(ctx context.Context, t Target, member Member) error {
	condition, err := c.act(ctx, t, func(ctx context.Context, talos *client.Client, _ Machine) error {
		if member.Leader {
			// Leadership has come back. The next attempt probes again.
			if err := forfeit(ctx, talos, t); err != nil {
				return err
			}
			return task.Again(errors.New("etcd's leadership has only just moved"))
		}
		return classify(talos.EtcdLeaveCluster(ctx, &machineapi.EtcdLeaveClusterRequest{}), "leave etcd", t.Name())
	})
	if err == nil && condition != intact {
		return task.Again(errors.New(t.Name() + " is being reset by someone else"))
	}
	return err
}

// removeByID is for a member that cannot leave by itself.
func (c *Client) removeByID(ctx context.Context, d departure) error {
	id, err := strconv.ParseUint(d.member.ID, 16, 64)
	if err != nil {
		return api.Errorf(api.Internal, "member ID %q: %v", d.member.ID, err)
	}
	var survivors []string
	for _, m := range d.rest.Members {
		if m.Healthy {
			survivors = append(survivors, m.Addresses...)
		}
	}
	_, survivor, err := c.members(ctx, survivors)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, task.TimingOf(ctx).Request)
	defer cancel()
	talos, err := c.open(ctx, route{endpoint: survivor})
	if err != nil {
		return task.Again(err)
	}
	defer func() { _ = talos.Close() }()
	switch err := talos.EtcdRemoveMemberByID(ctx, &machineapi.EtcdRemoveMemberByIDRequest{MemberId: id}); {
	case err == nil || client.StatusCode(err) == codes.NotFound:
		return nil
	case strings.Contains(words(err), "unhealthy cluster"):
		// etcd does not count a peer for its first five seconds.
		return task.Again(classify(err, "remove member "+d.member.String(), survivor))
	default:
		return classify(err, "remove member "+d.member.String(), survivor)
	}
}

// LeftRequest is the input of AwaitLeft.
type LeftRequest struct {
	Via    []string `json:"via"`
	Member string   `json:"member"`
}

func (c *Client) awaitLeft(ctx context.Context, in LeftRequest) (e Etcd, err error) {
	err = task.Poll(ctx, func() (string, error) {
		if e, _, err = c.health(ctx, in.Via); err != nil {
			return "", err
		}
		if slices.ContainsFunc(e.Members, func(m Member) bool { return m.ID == in.Member }) {
			return "etcd still lists member " + in.Member, nil
		}
		if err := e.Sound(); api.IsType(err, api.QuorumLost) {
			return err.Error(), nil
		}
		return "", nil
	})
	return e, err
}
