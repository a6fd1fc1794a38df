// Package nomad simulates a Nomad cluster with CSI storage behind Nomad's HTTP
// API. It keeps Nomad's dangerous habits: a delete reaches the plugin before
// claims are checked, a drain is complete while volumes are still mounted, and
// a claim is freed whether or not the unmount worked.
package nomad

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/sandbox/wire"
)

// Options configures a simulator.
type Options struct {
	// Phase is the length of one slow phase. A silent client is down after two,
	// and its claims are collected after five more. The default is one second.
	Phase time.Duration
	// Tap carries every call. It may be nil.
	Tap *wire.Tap
	// Clients are the cluster's client nodes. The default is n-1 and n-2.
	Clients []Client
}

// Client describes a client node.
type Client struct {
	Name string
	// MAC, if set, is that of the interface with the client's address.
	MAC string
	// Attributes are added to the node's fingerprint.
	Attributes map[string]string
	Meta       map[string]string
}

// Sim is a simulated cluster. It starts with clients and no jobs; see Seed.
type Sim struct {
	opts    Options
	storage *Storage
	root    string
	// server is the name of its one server, which no other simulator has.
	server string

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	// controller lets one controller call through at a time, as Nomad does.
	controller sync.Mutex

	mu         sync.Mutex
	changed    *sync.Cond
	index      uint64
	tables     map[table]uint64
	namespaces map[string]bool
	policies   map[string]*policy
	tokens     map[string]*api.ACLToken
	nodes      []*node
	jobs       map[key]*job
	allocs     []*alloc
	volumes    map[key]*volume
	settings   Settings
}

// table is one of Nomad's state tables, each of which has its own index.
type table int

const (
	jobTable table = iota
	allocTable
	nodeTable
	volumeTable
	otherTable
)

// key names a job or a volume.
type key struct{ namespace, id string }

// New starts a simulator. Close it when done.
func New(opts Options) *Sim {
	opts.Phase = cmp.Or(opts.Phase, time.Second)
	if opts.Clients == nil {
		opts.Clients = []Client{{Name: "n-1"}, {Name: "n-2"}}
	}
	s := &Sim{
		opts:       opts,
		storage:    NewStorage(),
		root:       newID(),
		server:     "server-" + newID()[:8],
		settings:   Settings{Version: "1.11.3"},
		tables:     map[table]uint64{},
		namespaces: map[string]bool{api.DefaultNamespace: true},
		policies:   map[string]*policy{},
		jobs:       map[key]*job{},
		volumes:    map[key]*volume{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.changed = sync.NewCond(&s.mu)
	s.tokens = map[string]*api.ACLToken{s.root: {AccessorID: newID(), SecretID: s.root, Name: "Bootstrap Token", Type: "management"}}
	s.touch(jobTable, allocTable, nodeTable, volumeTable, otherTable)
	for _, c := range opts.Clients {
		s.nodes = append(s.nodes, &node{Client: c, id: newID(), status: api.NodeStatusReady, eligible: true, createIndex: s.touch(nodeTable)})
	}
	return s
}

// Token returns the management token.
func (s *Sim) Token() string { return s.root }

// Storage returns the storage behind the CSI plugin, which Nomad does not show.
func (s *Sim) Storage() *Storage { return s.storage }

// Close stops the simulator and ends its blocking queries.
func (s *Sim) Close() {
	s.mu.Lock()
	s.cancel()
	s.changed.Broadcast()
	s.mu.Unlock()
	s.running.Wait()
}

// The methods below, like every unexported one, need s.mu held.

// touch records a write to the tables and returns its index.
func (s *Sim) touch(tables ...table) uint64 {
	s.index++
	for _, t := range tables {
		s.tables[t] = s.index
	}
	s.changed.Broadcast()
	return s.index
}

// await blocks until done holds. It returns false if the simulator closes first.
func (s *Sim) await(done func() bool) bool {
	for s.ctx.Err() == nil && !done() {
		s.changed.Wait()
	}
	return s.ctx.Err() == nil
}

// unlocked runs something slow while the rest of the cluster carries on.
func (s *Sim) unlocked(slow func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	slow()
}

// sleep returns false if the simulator closes first.
func (s *Sim) sleep(d time.Duration) bool {
	s.unlocked(func() { _ = pause(s.ctx, d) })
	return s.ctx.Err() == nil
}

// spawn runs a background process, which holds s.mu except while it waits.
func (s *Sim) spawn(process func()) {
	if s.ctx.Err() != nil {
		return
	}
	s.running.Go(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		process()
	})
}

func pause(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func newID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func sortedKeys[V any](m map[key]V) []key {
	return slices.SortedFunc(maps.Keys(m), func(a, b key) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.id, b.id))
	})
}
