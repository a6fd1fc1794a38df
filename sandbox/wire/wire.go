// Package wire is the network between a client and a simulator. Every call
// passes through a Tap, which records it and can drop it, lose its reply or
// deliver it late.
package wire

import (
	"slices"
	"sync"
	"time"
)

// Call is one request to a simulator.
type Call struct {
	// System names the simulator, such as "maas".
	System string
	// Name says what kind of call it is. It holds no IDs, so that it is the
	// same in every run: "POST machines/{id}/ commission".
	Name string
	// Write is true when the call can change the system.
	Write bool
}

// Fate is what the network does to a call.
type Fate int

const (
	// Deliver passes the call and its reply.
	Deliver Fate = iota
	// Drop breaks the connection before the simulator sees the call.
	Drop
	// LoseReply lets the call take effect, then breaks the connection.
	LoseReply
	// Late breaks the connection at once and delivers the call after Tap.LateBy.
	Late
	// NoRoute has a front end answer with a plain 404.
	NoRoute
	// NoBackend has it answer with a plain 503.
	NoBackend
	// Redirect has it answer with a 302.
	Redirect
	// SignIn has it answer with 200 and a page.
	SignIn
)

// FrontEnds are the fates in which a front end answers. Where the call is not HTTP, they are Drop.
var FrontEnds = []Fate{NoRoute, NoBackend, Redirect, SignIn}

// Tap carries calls. The zero value, like a nil Tap, delivers everything.
type Tap struct {
	// LateBy is how long a Late call is held.
	LateBy time.Duration
	// Record keeps every call for Calls. Leave it off in a long-lived sandbox.
	Record bool

	mu     sync.Mutex
	decide func(Call) Fate
	calls  []Call
	held   int
}

// Decide sets the function that chooses each call's fate; nil delivers all.
// It may block, which stalls the call.
func (t *Tap) Decide(decide func(Call) Fate) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.decide = decide
}

// Once gives the next call of that name a fate, and delivers all others.
func (t *Tap) Once(name string, fate Fate) {
	t.OnceIf(func(c Call) bool { return c.Name == name }, fate)
}

// OnceIf gives the next call that matches a fate, and delivers all others.
func (t *Tap) OnceIf(matches func(Call) bool, fate Fate) {
	var once sync.Once
	t.Decide(func(c Call) Fate {
		chosen := Deliver
		if matches(c) {
			once.Do(func() { chosen = fate })
		}
		return chosen
	})
}

// Carry runs effect as the call's fate says, and reports whether the client
// may have the reply. When it may not, the simulator breaks the connection.
// A late effect runs on another goroutine after Carry has returned.
func (t *Tap) Carry(call Call, effect func()) (reply bool) { return t.carry(t.fate(call), effect) }

func (t *Tap) carry(fate Fate, effect func()) (reply bool) {
	switch fate {
	case Drop, NoRoute, NoBackend, Redirect, SignIn:
		return false
	case LoseReply:
		effect()
		return false
	case Late:
		t.hold(1)
		time.AfterFunc(t.LateBy, func() {
			defer t.hold(-1)
			effect()
		})
		return false
	default:
		effect()
		return true
	}
}

// Calls returns the recorded calls, oldest first.
func (t *Tap) Calls() []Call {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.calls)
}

// Quiet reports whether every late call has been delivered.
func (t *Tap) Quiet() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.held == 0
}

func (t *Tap) hold(n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held += n
}

func (t *Tap) fate(call Call) Fate {
	if t == nil {
		return Deliver
	}
	t.mu.Lock()
	if t.Record {
		t.calls = append(t.calls, call)
	}
	decide := t.decide
	t.mu.Unlock()
	if decide == nil {
		return Deliver
	}
	return decide(call)
}
