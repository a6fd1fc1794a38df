package etcd

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"time"
)

// led serves a request that needs a voter with a leader.
func (c *Cluster) led(ctx context.Context, on Host, request func(self Member) error) error {
	return c.serve(ctx, on, func(self Member) error {
		switch {
		case self.Learner:
			return errLearner
		case c.leader == 0:
			return ErrNoLeader
		default:
			return request(self)
		}
	})
}

// Members lists the members. Dead ones look like live ones.
func (c *Cluster) Members(ctx context.Context, on Host) (members []Member, err error) {
	err = c.led(ctx, on, func(Member) error {
		members = slices.Clone(c.members)
		return nil
	})
	return members, err
}

// Status describes a host's member. It succeeds without quorum.
func (c *Cluster) Status(ctx context.Context, on Host) (status Status, err error) {
	err = c.serve(ctx, on, func(self Member) error {
		status = Status{ID: self.ID, Leader: c.leader, Term: c.term, Index: 100 + c.term, Size: 20 << 10, Learner: self.Learner}
		if c.leader == 0 {
			status.Errors = append(status.Errors, ErrNoLeader.Error())
		}
		for _, alarm := range c.alarms {
			status.Errors = append(status.Errors, "alarm:"+alarm.Kind)
		}
		return nil
	})
	return status, err
}

// Alarms lists the alarms. It goes through consensus, so it hangs without quorum.
func (c *Cluster) Alarms(ctx context.Context, on Host) (alarms []Alarm, err error) {
	err = c.serve(ctx, on, func(self Member) error {
		switch {
		case self.Learner:
			return errLearner
		case c.leader == 0:
			return errHangs
		}
		alarms = slices.Clone(c.alarms)
		return nil
	})
	return alarms, err
}

// connected is a member's view of a peer, which lags behind the truth both ways.
func (c *Cluster) connected(self, peer Member) bool {
	p := c.process(peer)
	return self.ID == peer.ID || p.running && time.Since(p.since) >= c.settle && (p.frozenAt.IsZero() || time.Since(p.frozenAt) < blindFor)
}

// Remove removes a member, if etcd's strict reconfiguration check lets it.
func (c *Cluster) Remove(ctx context.Context, on Host, id uint64) error {
	return c.led(ctx, on, func(self Member) error {
		leaver, ok := c.member(id)
		if !ok {
			return ErrNotFound
		}
		rest := slices.DeleteFunc(c.voters(), func(m Member) bool { return m.ID == id })
		active := slices.DeleteFunc(slices.Clone(rest), func(m Member) bool { return !c.connected(self, m) })
		switch {
		case leaver.Learner:
		case len(rest) == 0:
			return errTooFew
		case c.process(leaver).running && 2*len(active) <= len(rest) && (c.connected(self, leaver) || c.up(leaver)):
			return ErrUnhealthy
		}
		if id == c.leader {
			c.mishaps = append(c.mishaps, "removing "+leaver.Name+" while it was the leader stalled writes")
		}
		defer c.blame("removing " + leaver.Name)()
		c.process(leaver).running = false
		c.members = slices.DeleteFunc(c.members, func(m Member) bool { return m.ID == id })
		c.elect()
		return nil
	})
}

// MoveLeader hands leadership to another member. It hangs if that one is dead.
func (c *Cluster) MoveLeader(ctx context.Context, on Host, to uint64) error {
	return c.led(ctx, on, func(Member) error {
		switch next, ok := c.member(to); {
		case !ok || next.Learner:
			return errTransferee
		case !c.up(next):
			return errHangs
		}
		c.leader, c.term = to, c.term+1
		return nil
	})
}

// AddLearner makes room for a joiner.
func (c *Cluster) AddLearner(ctx context.Context, on, joiner Host) (id uint64, err error) {
	err = c.led(ctx, on, func(self Member) error {
		switch {
		case slices.ContainsFunc(c.voters(), func(m Member) bool { return !c.connected(self, m) }):
			return ErrUnhealthy
		case slices.ContainsFunc(c.members, func(m Member) bool { return m.Address == joiner.Address }):
			return errPeerExists
		case len(c.voters()) < len(c.members):
			return errLearners
		}
		id = rand.Uint64()
		c.members = append(c.members, Member{ID: id, Address: joiner.Address, Learner: true})
		return nil
	})
	return id, err
}

// Promote makes a learner a voter.
func (c *Cluster) Promote(ctx context.Context, on Host, id uint64) error {
	return c.led(ctx, on, func(Member) error {
		i := slices.IndexFunc(c.members, func(m Member) bool { return m.ID == id })
		switch {
		case i < 0:
			return ErrNotFound
		case !c.up(c.members[i]):
			return errBehind
		}
		c.members[i].Learner = false
		return nil
	})
}

// Snapshot returns whole pages that hold the member list, and then their SHA-256, as etcd does. It needs no quorum.
func (c *Cluster) Snapshot(ctx context.Context, on Host) (snapshot []byte, err error) {
	err = c.serve(ctx, on, func(Member) error {
		list, err := json.Marshal(c.members)
		pages := make([]byte, 20<<10)
		copy(pages, list)
		digest := sha256.Sum256(pages)
		snapshot = slices.Concat(pages, digest[:])
		return err
	})
	return snapshot, err
}
