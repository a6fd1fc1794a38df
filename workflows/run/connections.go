package run

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/api"
)

// pins completes the pins that the starter gave. The searched systems are the starter's and
// the worker's together, so that a shell with fewer connections cannot hide one from the search.
func (e entry) pins(given api.Pins, in api.Input) (api.Pins, error) {
	pins, name := api.Pins{}, in.Common().ConnectionName()
	searches := e.Searches(in)
	named := slices.ContainsFunc(workflow.DeterministicKeys(given), func(key string) bool {
		system, _, _ := strings.Cut(key, "/")
		return !slices.Contains(searches, system)
	})
	if !named {
		own, err := e.env.Pins(e.Systems(in), e.AnyOf(in), name)
		if err != nil {
			return nil, err
		}
		maps.Copy(pins, own) //workflowcheck:ignore
	}
	if len(searches) > 0 {
		searched, err := e.env.Searched(searches)
		if err != nil {
			return nil, err
		}
		maps.Copy(pins, searched) //workflowcheck:ignore
	}
	maps.Copy(pins, given) //workflowcheck:ignore
	return pins, nil
}

// Connections names those that the run is pinned to for a system, the input's own first.
func (r *Run) Connections(system string) []string {
	var names []string
	for _, key := range workflow.DeterministicKeys(r.setup.Pins) {
		switch name, ok := strings.CutPrefix(key, api.PinKey(system, "")); {
		case ok && name == r.options.ConnectionName():
			names = slices.Insert(names, 0, name)
		case ok:
			names = append(names, name)
		}
	}
	return names
}

// Pin says where a system of the handle's connection leads, or "" if the run is not pinned to it.
func (r *Run) Pin(system string) string { return r.setup.Pins[api.PinKey(system, r.Connection())] }

// Connection names the handle's connection.
func (r *Run) Connection() string { return cmp.Or(r.connection, r.options.ConnectionName()) }

// MaxUnavailable is the limit that the worker's config sets for the handle's connection, or 0.
func (r *Run) MaxUnavailable() int { return r.setup.Budgets[r.Connection()] }

// On returns a handle whose activities and locks use another connection than the input's.
func (r *Run) On(connection string) *Run {
	handle := *r
	handle.connection = connection
	return &handle
}

// LocksOn moves locks to a connection.
func LocksOn(connection string, locks []Lock) []Lock {
	for i := range locks {
		locks[i].Connection = connection
	}
	return locks
}

// StepsOn moves steps to a connection.
func StepsOn(connection string, steps []Step) []Step {
	for i := range steps {
		s := &steps[i]
		wrap(func(r *Run, part Work) error { return part(r.On(connection)) }, &s.Admit, &s.Guard, &s.Refresh, &s.Resolve, &s.Do, &s.Undo)
		if s.Lock != (Lock{}) {
			s.Lock.Connection = connection
		}
	}
	return steps
}
