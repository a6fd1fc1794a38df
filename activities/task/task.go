// Package task is what every activity has in common. A system declares its
// activities here with their types, and gets pin checks, heartbeats, error
// classification and redaction without writing any of them.
package task

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/slipway-dev/slipway/internal/secrets"
)

// MaxProblems keeps the error of an input with thousands of bad rows within a payload. Temporal terminates a run that exceeds one.
const MaxProblems = 50

// Kind says what an activity does, which decides how it is retried and cancelled.
type Kind int

const (
	// KindRead changes nothing.
	KindRead Kind = iota
	// KindChange is short, and harmless to repeat: it looks, acts and confirms.
	KindChange
	// KindWait changes nothing and may take long. It loops with Poll.
	KindWait
)

// Def is a declared activity, which a workflow calls with run.Do or run.Wait.
type Def[In, Out any] struct {
	// Name is the registered name. It is part of stored histories, and has no dots.
	Name string
	// Summary labels the activity in the Web UI.
	Summary string
	System  string
	Kind    Kind
	// Brief is true for a read that is a few requests, and so may be made locally.
	Brief bool
	// Local runs it as a local activity. Histories differ by it.
	Local bool
}

// Locally returns the activity as a local one, which suits a short read: it cannot heartbeat, and a crash may repeat it.
func (d Def[In, Out]) Locally() Def[In, Out] {
	d.Local = true
	return d
}

// None is the input or result of an activity that has none.
type None struct{}

// Connection is a worker's client for one system under one name. It keeps its
// credential as an api.Secret and calls Reveal for each use, which also hides it.
type Connection interface {
	// Pin identifies the system that the connection leads to. It holds no secret and needs no network.
	Pin() string
	// Check asks the system whether it is there and the credential is enough, and describes it.
	Check(ctx context.Context) (string, error)
}

// Env is what a worker gives its activities.
type Env struct {
	Timing Timing
	Vault  *secrets.Vault
	// SnapshotDir is where etcd snapshots are saved. It is empty if there is no such place.
	SnapshotDir string
	// Connections are keyed by api.PinKey.
	Connections map[string]Connection
}

// Timing holds the durations that are settings.
type Timing struct {
	// Heartbeat is the silence after which a worker counts as lost.
	Heartbeat time.Duration `json:"heartbeat"`
	// Request bounds one call to a system.
	Request time.Duration `json:"request"`
	// Settle is how long a write that got no reply may still take to land.
	Settle time.Duration `json:"settle"`
	// Poll is the pause between two looks of a wait.
	Poll time.Duration `json:"poll"`
	// Retry is the pause after a first failed attempt; it doubles from there.
	Retry time.Duration `json:"retry"`
	// Approval is how long a plan waits to be approved.
	Approval time.Duration `json:"approval"`
}

// Set is the activities of one system, whose connections are of type C.
type Set[C Connection] struct {
	system    string
	brief     bool
	registers []func(worker.ActivityRegistry, *Env)
}

// NewSet starts the set of a system.
func NewSet[C Connection](system string) *Set[C] { return &Set[C]{system: system} }

// WithBriefReads says that each of the set's reads is Brief.
func (s *Set[C]) WithBriefReads() *Set[C] {
	s.brief = true
	return s
}

// Register adds the set's activities to a worker.
func (s *Set[C]) Register(registry worker.ActivityRegistry, env *Env) {
	for _, register := range s.registers {
		register(registry, env)
	}
}

// Func is the body of an activity, usually a method expression such as (*Client).create.
type Func[C Connection, In, Out any] func(C, context.Context, In) (Out, error)

// Read declares an activity that changes nothing.
func Read[C Connection, In, Out any](s *Set[C], name, summary string, body Func[C, In, Out]) Def[In, Out] {
	return declare(s, Def[In, Out]{Name: name, Summary: summary, Kind: KindRead, Brief: s.brief}, body)
}

// Change declares an activity that changes the system.
func Change[C Connection, In, Out any](s *Set[C], name, summary string, body Func[C, In, Out]) Def[In, Out] {
	return declare(s, Def[In, Out]{Name: name, Summary: summary, Kind: KindChange}, body)
}

// Wait declares an activity that waits for something.
func Wait[C Connection, In, Out any](s *Set[C], name string, body Func[C, In, Out]) Def[In, Out] {
	return declare(s, Def[In, Out]{Name: name, Kind: KindWait}, body)
}

func declare[C Connection, In, Out any](s *Set[C], def Def[In, Out], body Func[C, In, Out]) Def[In, Out] {
	def.System = s.system
	if def.Kind != KindChange {
		readers[def.Name] = readerOf(def, body)
	}
	s.registers = append(s.registers, func(registry worker.ActivityRegistry, env *Env) {
		registry.RegisterActivityWithOptions(func(ctx context.Context, request Request[In]) (Reply[Out], error) {
			return execute(ctx, env, def, request, body)
		}, activity.RegisterOptions{Name: def.Name})
	})
	return def
}
