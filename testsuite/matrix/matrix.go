// Package matrix holds a workflow to slipway's promise at every step. It
// records the activities and writes of a clean run, then runs the workflow
// again for each fault at each of them, and again for each fault in its undo.
package matrix

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/testsuite/replay"
)

// Scenario is one request to put through the matrix.
type Scenario struct {
	// Name goes into the names of the replay fixtures that the scenario yields.
	Name string
	// Systems are the simulators needed beside MAAS.
	Systems []string
	// InFleet makes the request the one row of a fleet, and puts that row's run through the matrix.
	InFleet bool
	// Composite is true if other scenarios have all its steps. The short matrix then tries only its writes, and the seams between systems.
	Composite bool
	// Unrepeatable names the activities and writes that a run never repeats unasked. One that has no effect without
	// the run's knowing is no passing fault, and needs a test of its own.
	Unrepeatable []string
	// Prepare seeds a new world for one case.
	Prepare func(w *harness.World) Case
	// Interruptions add undos to the one that the matrix finds by itself, which is that of the last failure that rolls back.
	Interruptions []Interruption
}

// Interruption is a cancel that comes while the hardware is busy.
type Interruption struct {
	// During names the waiting activity.
	During string
	// Hold keeps the hardware busy, so that the undo finds it so.
	Hold func(w *harness.World)
}

// Case is a request, and how to judge the world after it.
type Case struct {
	Input api.Input
	// Done checks the world after a run that is done.
	Done func(api.Report)
	// AsBefore checks the world after a run that was refused or rolled back.
	AsBefore func(api.Report)
	// Partial checks it after one that finished some of its units. It is nil where there is only one.
	Partial func(api.Report)
	// Remains maps words to whether the world holds such a remainder now. A stuck
	// run's leftovers must have those words if it does, and not if it does not.
	Remains map[string]func() bool
	// Always, if set, checks what must hold however the run ended.
	Always func(api.Report)
}

// Run puts a scenario through the matrix.
func Run(t *testing.T, s Scenario) {
	t.Helper()
	t.Parallel()
	var clean result
	if !t.Run("clean", func(t *testing.T) { clean = s.play(t, plan{expect: api.Done}) }) {
		return
	}
	faults := s.pick(clean, 0)
	outcomes := s.playAll(t, "step", plan{expect: api.Done}, faults)

	var undos []plan
	for i, f := range slices.Backward(faults) {
		if (f.kind == failBefore || f.kind == failAfter) && outcomes[i] == api.RolledBack {
			if !clean.writers[f.point] {
				// A wait must be over, or what the undo finds would depend on the clock.
				f.kind = failAfter
			}
			undos = append(undos, plan{faults: []fault{f}, expect: api.RolledBack})
			break
		}
	}
	for _, stop := range s.Interruptions {
		undos = append(undos, plan{faults: []fault{{point{name: stop.During, nth: 1}, cancelled}}, hold: stop.Hold, expect: api.RolledBack})
	}
	for _, undo := range undos {
		var undone result
		name := "undo after " + undo.faults[0].String()
		if t.Run(name+", clean", func(t *testing.T) { undone = s.play(t, undo) }) && undone.injector != nil {
			s.playAll(t, name, undo, s.pick(undone, undone.firstFault))
		}
	}
}

// plan is the faults of one case.
type plan struct {
	faults []fault
	hold   func(*harness.World)
	// expect is the outcome that a passing fault must not change.
	expect api.Outcome
	// extra is the fault on trial, the last of faults, if there is one.
	extra kind
}

type result struct {
	*injector
	outcome api.Outcome
}

// faults lists what can go wrong at the points from the nth on.
func (r result) faults(from int) []fault {
	if r.injector == nil {
		return nil // the clean run was filtered out with -run
	}
	var faults []fault
	// The writes of the activity that was made to fail are not part of the undo.
	for from < len(r.passed) && r.passed[from].onWire {
		from++
	}
	for _, at := range r.passed[from:] {
		kinds := []kind{failBefore, cancelled, workerLost}
		switch {
		case at.onWire:
			kinds = []kind{dropped, replyLost, late, lateCancelled}
		case r.writers[at]:
			kinds = append(kinds, failAfter)
		}
		if r.overHTTP[at] {
			kinds = append(kinds, frontEnd)
		}
		for _, k := range kinds {
			faults = append(faults, fault{at, k})
		}
	}
	return faults
}

// pick is all the faults from a point on, or under -short those that keep the cost from growing with the square of a scenario's length.
func (s Scenario) pick(r result, from int) []fault {
	all := slices.DeleteFunc(r.faults(from), func(f fault) bool {
		return slices.Contains(s.Unrepeatable, f.name) && (f.kind == dropped || f.kind == failBefore)
	})
	if !testing.Short() {
		return all
	}
	first := map[string]point{}
	for _, f := range slices.Backward(all) {
		first[f.name] = f.point
	}
	return slices.DeleteFunc(all, func(f fault) bool {
		switch {
		case f.point != first[f.name]:
			return true
		case !s.Composite:
			return false
		case f.onWire:
			return f.kind != replyLost && f.kind != lateCancelled
		default:
			return f.kind != failAfter && !(f.kind == failBefore && r.seams[f.point])
		}
	})
}

// playAll plays a case for each fault, side by side, and returns how each first ended.
func (s Scenario) playAll(t *testing.T, name string, base plan, faults []fault) []api.Outcome {
	outcomes := make([]api.Outcome, len(faults))
	var mu sync.Mutex
	t.Run(name, func(t *testing.T) {
		for i, f := range faults {
			t.Run(f.String(), func(t *testing.T) {
				t.Parallel()
				p := base
				p.faults, p.extra = append(slices.Clone(base.faults), f), f.kind
				outcome := s.play(t, p).outcome
				mu.Lock()
				defer mu.Unlock()
				outcomes[i] = outcome
			})
		}
	})
	return outcomes
}

func (s Scenario) play(t *testing.T, p plan) result {
	w := harness.New(t, s.Systems...)
	bystander := w.MAAS.Seed(maas.Seed{Server: harness.Machines, Status: maas.Deployed, Hostname: "bystander"})
	hardware := w.Rack.Server(harness.Machines)
	c := s.Prepare(w)
	if p.hold != nil {
		p.hold(w)
	}
	in := inject(w, c.Input.Workflow(), p.faults)
	run := s.start(w, c.Input)
	first := run.Wait()
	require.Empty(t, in.missed(), "a fault that never happens proves nothing: %s", harness.JSON(first))
	if p.extra == "" || p.extra.passing() {
		harness.Expect(t, first, p.expect)
	}
	harness.Eventually(t, "late calls have landed", w.Tap.Quiet)

	last := first
	if first.Outcome == api.Stuck {
		assert.NotEmpty(t, run.HeldLocks(), "a stuck run keeps its locks")
		c.checkLeftovers(t, first, p.extra == failAfter)
		// The fault is over, so a retry must get the run to an end.
		last = run.Retry()
	}
	switch last.Outcome {
	case api.Done:
		c.Done(last)
	case api.Refused, api.RolledBack:
		c.AsBefore(last)
	case api.Partial:
		require.NotNil(t, c.Partial, harness.JSON(last))
		c.Partial(last)
	default:
		require.Fail(t, "the run neither finished nor undid its work", harness.JSON(last))
	}
	assert.Empty(t, last.Leftovers)
	if c.Always != nil {
		c.Always(last)
	}
	now, _ := w.MAAS.Machine("bystander")
	assert.Equal(t, bystander, now)
	assert.Equal(t, hardware, w.Rack.Server(harness.Machines))
	assert.Empty(t, w.MAAS.Violations(), "a call that damages a hardware record was sent")

	if t.Failed() {
		t.Logf("the report: %s", harness.JSON(last))
	} else if story := storyOf(first, p); story != "" {
		require.NoError(t, replay.Record(c.Input.Workflow()+"-"+s.Name+"-"+story, run.History()))
	}
	return result{injector: in, outcome: first.Outcome}
}

func (s Scenario) start(w *harness.World, in api.Input) *harness.Run {
	if !s.InFleet {
		return w.Start(in)
	}
	fleet := &api.FleetInput{}
	fleet.Add(in)
	return w.Start(fleet).Machine(in.Workflow(), in.Subject())
}

// checkLeftovers lets a report list too much only when the run cannot know that its last change took effect.
func (c Case) checkLeftovers(t *testing.T, report api.Report, unknowable bool) {
	require.NotEmpty(t, report.Leftovers, "a stuck run says what is left")
	for words, remains := range c.Remains {
		listed := slices.ContainsFunc(report.Leftovers, func(left string) bool { return strings.Contains(left, words) })
		if there := remains(); there || !unknowable {
			assert.Equal(t, there, listed, "%q in the world and in the leftovers %q", words, report.Leftovers)
		}
	}
}

// storyOf names the kind of history that a case gives, if it is one that is kept as a fixture.
func storyOf(first api.Report, p plan) string {
	switch {
	case len(p.faults) == 0:
		return "done"
	case first.Outcome == api.Stuck:
		return "stuck-then-retried"
	case first.Outcome != api.RolledBack || len(first.Steps) == 0:
		return ""
	case first.Error.Type == api.Cancelled && first.Error.Step != "":
		return "cancelled"
	case p.extra == "":
		return "rolled-back"
	default:
		return ""
	}
}
