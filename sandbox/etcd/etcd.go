// Package etcd simulates the membership of an etcd cluster: quorum, leadership,
// and a reconfiguration check with the real one's blind spots. It stores no keys.
package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// etcd's errors, in its words.
var (
	ErrNotFound  = errors.New("etcdserver: member not found")
	ErrUnhealthy = errors.New("etcdserver: unhealthy cluster")
	ErrNoLeader  = errors.New("etcdserver: no leader")

	errTooFew     = errors.New("etcdserver: re-configuration failed due to not enough started members")
	errLearner    = errors.New("etcdserver: rpc not supported for learner")
	errLearners   = errors.New("etcdserver: too many learner members in cluster")
	errPeerExists = errors.New("etcdserver: Peer URLs already exists")
	errTransferee = errors.New("etcdserver: bad leader transferee")
	errBehind     = errors.New("etcdserver: can only promote a learner member which is in sync with leader")
	errRefused    = errors.New("dial tcp 127.0.0.1:2379: connect: connection refused")
)

// blindFor is how long the peers of a frozen member still count it as connected.
const blindFor = 8 * time.Second

// Host is a machine that can run a member. Its Index tells it from the others.
type Host struct {
	Index         int
	Name, Address string
}

// Member is an entry of the member list. One that never started has no name.
type Member struct {
	ID            uint64
	Name, Address string
	Learner       bool
}

// Status is what a member says of itself.
type Status struct {
	ID, Leader, Term, Index uint64
	Size                    int64
	Learner                 bool
	Errors                  []string
}

// Alarm is an alarm that a member raised: NOSPACE or CORRUPT.
type Alarm struct {
	Member uint64
	Kind   string
}

// process is a host's etcd and its data directory.
type process struct {
	id              uint64
	running         bool
	since, frozenAt time.Time
}

// Cluster is one etcd cluster. It is safe for concurrent use.
type Cluster struct {
	// settle is how long a peer must have been connected to count, which is 5 s in etcd.
	settle time.Duration

	mu           sync.Mutex
	members      []Member
	hosts        map[int]*process
	leader, term uint64
	alarms       []Alarm
	mishaps      []string
}

// New makes a cluster without members.
func New(phase time.Duration) *Cluster { return &Cluster{settle: phase, hosts: map[int]*process{}} }

func (c *Cluster) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

// Bootstrap starts the first members.
func (c *Cluster) Bootstrap(hosts []Host) error {
	defer c.lock()()
	for _, host := range hosts {
		member := Member{ID: rand.Uint64(), Name: host.Name, Address: host.Address}
		c.members = append(c.members, member)
		c.hosts[host.Index] = &process{id: member.ID, running: true}
	}
	c.elect()
	return nil
}

// Start runs etcd on a host: from its data, or else as the member that was added for its address.
// A member that was removed exits at once.
func (c *Cluster) Start(host Host) error {
	defer c.lock()()
	p := c.hosts[host.Index]
	i := slices.IndexFunc(c.members, func(m Member) bool {
		return p != nil && m.ID == p.id || p == nil && m.Name == "" && m.Address == host.Address
	})
	if i < 0 {
		return errors.New("the member has been permanently removed from the cluster")
	}
	c.members[i].Name = host.Name
	c.hosts[host.Index] = &process{id: c.members[i].ID, running: true, since: time.Now()}
	c.elect()
	return nil
}

// Stop ends a host's etcd because someone asked its machine to.
func (c *Cluster) Stop(host Host) {
	defer c.lock()()
	defer c.blame("stopping " + host.Name)()
	c.kill(host)
}

// Kill ends a host's etcd as a power cut does.
func (c *Cluster) Kill(host Host) {
	defer c.lock()()
	c.kill(host)
}

func (c *Cluster) kill(host Host) {
	if p := c.hosts[host.Index]; p != nil {
		p.running, p.frozenAt = false, time.Time{}
	}
	c.elect()
}

// Freeze makes a host's etcd hang with its connections open, or lets it go on.
func (c *Cluster) Freeze(host Host, frozen bool) {
	defer c.lock()()
	if p := c.hosts[host.Index]; p != nil {
		if p.frozenAt = (time.Time{}); frozen {
			p.frozenAt = time.Now()
		}
	}
	c.elect()
}

// Wipe deletes the data directory of a host whose etcd has stopped.
func (c *Cluster) Wipe(host Host) {
	defer c.lock()()
	delete(c.hosts, host.Index)
}

// State says whether a host has etcd's data, and whether its etcd is running.
func (c *Cluster) State(host Host) (hasData, running bool) {
	defer c.lock()()
	p := c.hosts[host.Index]
	return p != nil, p != nil && p.running
}

// Serves reports whether a host's etcd would answer a quorum read.
func (c *Cluster) Serves(host Host) bool {
	defer c.lock()()
	p := c.hosts[host.Index]
	return p != nil && c.leader != 0 && slices.ContainsFunc(c.voters(), func(m Member) bool { return m.ID == p.id && c.up(m) })
}

// RaiseAlarm has the first member raise an alarm.
func (c *Cluster) RaiseAlarm(kind string) {
	defer c.lock()()
	c.alarms = append(c.alarms, Alarm{Member: c.members[0].ID, Kind: kind})
}

// AddStale adds a member that no machine runs.
func (c *Cluster) AddStale(name, address string, learner bool) {
	defer c.lock()()
	c.members = append(c.members, Member{ID: rand.Uint64(), Name: name, Address: address, Learner: learner})
	c.elect()
}

// List returns the members, whatever the cluster's health.
func (c *Cluster) List() []Member {
	defer c.lock()()
	return slices.Clone(c.members)
}

// Leader returns the leader's name, or "" without quorum.
func (c *Cluster) Leader() string {
	defer c.lock()()
	member, _ := c.member(c.leader)
	return member.Name
}

// Mishaps lists each call that cost the cluster its quorum, or removed its leader.
func (c *Cluster) Mishaps() []string {
	defer c.lock()()
	return slices.Clone(c.mishaps)
}

// blame returns a function that notes a loss of quorum since blame was called.
func (c *Cluster) blame(action string) func() {
	had := c.leader != 0
	return func() {
		if had && c.leader == 0 {
			c.mishaps = append(c.mishaps, fmt.Sprintf("%s lost quorum", action))
		}
	}
}

func (c *Cluster) member(id uint64) (Member, bool) {
	if i := slices.IndexFunc(c.members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return c.members[i], true
	}
	return Member{}, false
}

func (c *Cluster) process(m Member) *process {
	for _, p := range c.hosts {
		if p.id == m.ID {
			return p
		}
	}
	return &process{}
}

func (c *Cluster) up(m Member) bool { return c.process(m).running && c.process(m).frozenAt.IsZero() }

func (c *Cluster) voters() []Member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m Member) bool { return m.Learner })
}

func (c *Cluster) elect() {
	voters := c.voters()
	up := slices.DeleteFunc(slices.Clone(voters), func(m Member) bool { return !c.up(m) })
	switch {
	case 2*len(up) <= len(voters):
		c.leader = 0
	case !slices.ContainsFunc(up, func(m Member) bool { return m.ID == c.leader }):
		c.leader, c.term = up[0].ID, c.term+1
	}
}

// serve runs a request on a host's member, with the lock held. A frozen member never answers.
func (c *Cluster) serve(ctx context.Context, on Host, request func(self Member) error) error {
	unlock := c.lock()
	p := cmp.Or(c.hosts[on.Index], &process{})
	err := errHangs
	if self, _ := c.member(p.id); !p.running {
		err = errRefused
	} else if p.frozenAt.IsZero() {
		err = request(self)
	}
	unlock()
	if errors.Is(err, errHangs) {
		<-ctx.Done()
		return ctx.Err()
	}
	return err
}

var errHangs = errors.New("the request hangs")
