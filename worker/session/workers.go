package session

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	sdkworker "go.temporal.io/sdk/worker"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/workflows"
)

// workers implements client.Workers. On the embedded engine each run has a task queue of its own,
// and a program works only on those of its runs, so that it never resumes another run by surprise.
type workers struct{ *Session }

// worksOn is false for a queue that `serve` or an outside cluster's workers take care of.
func (w workers) worksOn(queue string) bool { return w.Engine != nil && queue != api.TaskQueue }

func (w workers) Place(in api.Input, detach bool) (queue string, pins api.Pins, err error) {
	serve := Serve.Find(w.Dir)
	queue = api.TaskQueue
	switch {
	case w.Engine != nil && !detach:
		queue += "-" + strings.ToLower(rand.Text())
	case w.Engine != nil && serve == nil:
		return "", nil, api.Errorf(api.InvalidSettings, "--detach hands the run to `slipway serve`, which is not running").
			WithHint("start `slipway serve` with this state directory, or remove --detach")
	case serve != nil && w.escapesPolicy(in, serve):
		return "", nil, api.Errorf(api.InvalidSettings, "the config file's policy.require_approval is %s, and `slipway serve` runs with a weaker one", w.Policy.RequireApproval).
			WithHint("restart `slipway serve` with that config file, pass --require-approval, or remove --detach")
	}
	pins, err = w.pinsFor(in, w.worksOn(queue))
	if err == nil && detach && serve != nil {
		err = checkPins(pins, w.Connections.Names(pins), serve.Pins, "`slipway serve`", true)
	}
	return queue, pins, err
}

// escapesPolicy reports whether serve, which reads its config only at its start, could carry out what this program would hold.
func (w workers) escapesPolicy(in api.Input, serve *Endpoints) bool {
	return w.Policy.Holds() && serve.Policy.AtLeast(w.Policy) != serve.Policy && !in.Common().RequireApproval
}

// pinsFor returns where this program's connections lead. Unless they are required it may have none,
// and the run is then tied to those of the worker that begins it.
func (w workers) pinsFor(in api.Input, required bool) (api.Pins, error) {
	workflow, known := workflows.Named(in.Workflow())
	if !known {
		return nil, api.Errorf(api.InvalidInput, "there is no workflow %s", in.Workflow())
	}
	systems, anyOf, name := workflow.Systems(in), workflow.AnyOf(in), in.Common().ConnectionName()
	configured := len(w.Connections.Has(name, slices.Concat(systems, anyOf))) > 0
	pins, err := w.Connections.Searched(workflow.Searches(in))
	if err != nil || !configured && !required {
		return pins, err
	}
	needed, err := w.Connections.Pins(systems, anyOf, name)
	maps.Copy(pins, needed)
	return pins, err
}

func (w workers) CheckSystems(run client.Status) error {
	return w.checkPins(run, w.worksOn(run.Queue) && w.servedInstead(run) == nil)
}

func (w workers) checkPins(run client.Status, needsAll bool) error {
	whose := "this shell"
	if w.serves {
		whose = "`slipway serve`"
	}
	return checkPins(run.Pins, run.Systems, w.Connections.All(), whose, needsAll)
}

// checkPins refuses a run whose systems are not those that a shell's or a worker's
// connections lead to. Only whoever does the work needs to have them all.
func checkPins(run api.Pins, names map[string]string, have api.Pins, whose string, needsAll bool) error {
	for _, key := range slices.Sorted(maps.Keys(run)) {
		target, isSetUp := have[key]
		if target == run[key] || !isSetUp && !needsAll {
			continue
		}
		system, connection, _ := strings.Cut(key, "/")
		needs := fmt.Sprintf("the run needs %s %s on connection %q", system, cmp.Or(names[key], run[key]), connection)
		if isSetUp {
			return api.Errorf(api.InvalidSettings, "%s, but in %s that leads to another one, %s", needs, whose, target).
				WithHint("set that connection up to lead to the run's system")
		}
		return api.Errorf(api.InvalidSettings, "%s, which is not set up in %s", needs, whose).
			WithHint("set that connection up, or start `slipway serve` with it, which then works for any shell")
	}
	return nil
}

func (w workers) Ensure(run client.Status, scope client.Scope) (stop func(), err error) {
	if !w.worksOn(run.Queue) {
		if w.Engine != nil && Serve.Find(w.Dir) == nil {
			return nil, api.Errorf(api.InvalidSettings, "the run is for `slipway serve`, which is not running").
				WithHint("start `slipway serve` with this state directory")
		}
		return nil, nil
	}
	if serve := w.servedInstead(run); serve != nil && scope == client.AllWork {
		return nil, w.handTo(serve, run)
	}
	var started cleanup
	if run.Fleet != "" || run.IsFleet() && scope == client.OrdersOnly {
		err = w.workAlone(run, scope, &started)
	} else {
		err = w.workOnQueue(run, scope, &started)
	}
	if err != nil {
		started.run()
		return nil, err
	}
	return started.run, nil
}

func (w workers) workOnQueue(run client.Status, scope client.Scope, started *cleanup) error {
	options := w.Options()
	options.LocalActivityWorkerOnly = scope == client.OrdersOnly
	if err := started.startWorker(w.Host, run.Queue, options); err != nil || !run.IsFleet() {
		return err
	}
	// A program that steered one of the fleet's machines may have left activities there.
	return w.workOnSteeredQueue(run, started)
}

func (c *cleanup) startWorker(host *worker.Host, queue string, options sdkworker.Options) error {
	started, err := host.Start(queue, options)
	if err == nil {
		*c = append(*c, started.Stop)
	}
	return err
}
