// Package client starts slipway's runs, watches and steers them, and returns their reports.
// The runs hold every guard, lock and undo, so they are as safe from here as from the command line.
package client

import (
	sdkclient "go.temporal.io/sdk/client"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
)

// Options are what a client cannot learn from Temporal. All of them may be left out.
type Options struct {
	// User is recorded as whoever starts or approves a run.
	User string
	// Seal encrypts a plain secret for the worker. DigestKey returns the key of a request's digest, which
	// keeps the stored digest from helping to guess a secret. An input with a plain secret needs both.
	Seal      func(value string) (api.Secret, error)
	DigestKey func() ([]byte, error)
	// Workers is nil if the workers of api.TaskQueue, such as `slipway serve`, do all the work.
	Workers Workers
}

// Workers decides who carries out a run.
type Workers interface {
	// Place chooses a new run's task queue, and the systems that it is tied to.
	Place(in api.Input, detach bool) (queue string, pins api.Pins, err error)
	// CheckSystems refuses a run for other systems than those that this program's connections lead to.
	CheckSystems(run Status) error
	// Ensure makes sure that a run has a worker until stop, which may be nil, is called.
	Ensure(run Status, scope Scope) (stop func(), err error)
}

// Scope is how much of a run's work a worker takes.
type Scope int

// The scopes, from the narrowest.
const (
	// OrdersOnly lets a run answer an order, but starts none of its steps.
	OrdersOnly Scope = iota + 1
	AllWork
)

// Client is safe for concurrent use.
type Client struct {
	temporal sdkclient.Client
	stored   *runs.Client
	options  Options
}

// New wraps a Temporal client, which the caller still has to close.
func New(temporal sdkclient.Client, options Options) *Client {
	if options.Workers == nil {
		options.Workers = sharedWorkers{}
	}
	return &Client{temporal: temporal, stored: &runs.Client{Temporal: temporal}, options: options}
}

// sharedWorkers leaves everything to the workers of api.TaskQueue.
type sharedWorkers struct{}

func (sharedWorkers) Place(api.Input, bool) (string, api.Pins, error) {
	return api.TaskQueue, api.Pins{}, nil
}

func (sharedWorkers) CheckSystems(Status) error { return nil }

func (sharedWorkers) Ensure(Status, Scope) (func(), error) { return nil, nil }
