// Package maas simulates the REST API of MAAS 3.7 over the sandbox's rack. It
// copies MAAS's habits, the dangerous ones too: it commits before it talks to a
// BMC, wipes configuration when it commissions, and deletes what it is told to.
package maas

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/sandbox/wire"
)

// Options configure a Server.
type Options struct {
	Rack *rack.Rack
	// Phase is the length of one slow hardware phase; the default is a second.
	Phase time.Duration
	// Tap may be nil.
	Tap *wire.Tap
	// OnInstall, if set, hears of each system that a server has been given. It must not call the Server.
	OnInstall func(server int, installed Machine)
}

// Server is one MAAS site. It is safe for concurrent use.
type Server struct {
	// name differs from that of any other sandbox, as real sites' names do.
	name      string
	rack      *rack.Rack
	phase     time.Duration
	tap       *wire.Tap
	onInstall func(int, Machine)
	stopWatch func()
	admin     *account
	user      *account

	// mu stands for MAAS's database transaction: requests and timers hold it throughout.
	mu     sync.Mutex
	closed bool
	timers map[*time.Timer]struct{}
	nonces nonces
	lastID int

	site
	settings   Settings
	faults     map[int]Faults
	answers    map[string][]Answer
	violations []string

	byID         map[string]*node
	machineKeys  map[string]*account
	byHostname   map[string]*node
	byMAC        map[string]*node
	byIP         map[netip.Addr]*node
	bmcs         map[string]*bmc
	vmHosts      []*vmHost
	addedDrivers []*driver
	events       []*event
	deleted      []Machine
	destroyed    []string
}

// New starts a site with no machines enrolled.
func New(o Options) *Server {
	s := &Server{
		name: "sandbox-" + strings.ToLower(rand.Text()[:8]),

		rack:        o.Rack,
		phase:       cmp.Or(o.Phase, time.Second),
		tap:         o.Tap,
		onInstall:   o.OnInstall,
		admin:       newAccount("admin", true),
		user:        newAccount("user", false),
		timers:      map[*time.Timer]struct{}{},
		site:        defaultSite(),
		settings:    Settings{SecureErase: true, DefaultOS: ubuntu, DefaultSeries: noble, NodeTimeout: 30 * time.Minute},
		faults:      map[int]Faults{},
		answers:     map[string][]Answer{},
		byID:        map[string]*node{},
		machineKeys: map[string]*account{},
		byHostname:  map[string]*node{},
		byMAC:       map[string]*node{},
		byIP:        map[netip.Addr]*node{},
		bmcs:        map[string]*bmc{},
	}
	s.stopWatch = s.rack.Watch(func(c rack.PowerChange) {
		if c.On {
			defer s.lock()()
			s.booted(c.Index)
		}
	})
	defer s.lock()()
	for i := range s.rack.Len() {
		if s.rack.Server(i + 1).On {
			s.booted(i + 1)
		}
	}
	return s
}

// AdminKey returns the API key of the administrator "admin".
func (s *Server) AdminKey() string { return s.admin.key() }

// UserKey returns the API key of "user", who is no administrator.
func (s *Server) UserKey() string { return s.user.key() }

// Close stops the clock: no machine moves on by itself afterwards.
func (s *Server) Close() {
	s.stopWatch()
	defer s.lock()()
	s.closed = true
	for t := range s.timers {
		t.Stop()
	}
	clear(s.timers)
}

func (s *Server) lock() (unlock func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

// after runs f with the lock held. Its caller holds the lock too.
func (s *Server) after(d time.Duration, f func()) {
	if s.closed {
		return
	}
	var t *time.Timer
	t = time.AfterFunc(d, func() {
		defer s.lock()()
		delete(s.timers, t)
		if !s.closed {
			f()
		}
	})
	s.timers[t] = struct{}{}
}

// nextID serves every table, so that an ID of the wrong kind finds nothing.
func (s *Server) nextID() int {
	s.lastID++
	return s.lastID
}

func randomText(n int) string { return strings.ToLower(rand.Text()[:n]) }

func uuidOf(id int) string { return fmt.Sprintf("00000000-0000-4000-8000-%012x", id) }
