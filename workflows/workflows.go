// Package workflows holds slipway's workflows, a file each. Each is a runbook: it takes
// its locks, and lists in order the steps that the packages below this one build.
package workflows

import (
	"go.temporal.io/sdk/worker"

	"github.com/slipway-dev/slipway/workflows/fleet/window"
	"github.com/slipway-dev/slipway/workflows/run"
)

// All lists the workflows that users start.
var All = []run.Workflow{
	Enroll,
	Configure,
	Update,
	Deploy,
	Decommission,
	DeleteVolumes,
	DrainNode, Maintain, Return,
	ScaleDown, ScaleUp, Replace, Destroy,
	UpdateDeployment,
	Fleet,
}

// Register adds All, and the workflows below them, to a worker.
func Register(registry worker.WorkflowRegistry, env run.Env) {
	run.Register(registry, env, All...)
	window.Register(registry)
}

// Named returns the workflow of that type.
func Named(name string) (run.Workflow, bool) {
	for _, w := range All {
		if w.Name == name {
			return w, true
		}
	}
	return run.Workflow{}, false
}

// Names lists the workflow types.
func Names() []string {
	names := make([]string, len(All))
	for i, w := range All {
		names[i] = w.Name
	}
	return names
}
