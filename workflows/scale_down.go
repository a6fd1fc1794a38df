package workflows

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node/talosnode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// ScaleDown removes nodes from Talos, etcd and Kubernetes.
var ScaleDown = run.Define(run.Spec[*api.ScaleDownInput, api.ClusterOutput]{
	Systems: talosnode.Systems,
	Timeout: time.Hour,
	New: func(in *api.ScaleDownInput, out *api.ClusterOutput) run.Operation {
		return &scaleDown{in: in, out: out}
	},
})

// defaultWorkersAtOnce is in no history, yet decides the order of its events: another value needs a new run.Edition.
const defaultWorkersAtOnce = 3

type scaleDown struct {
	in  *api.ScaleDownInput
	out *api.ClusterOutput
	// unlocked is true when the cluster did not answer in time for the names to be resolved and locked.
	unlocked bool
}

func (s *scaleDown) Locks(r *run.Run) ([]run.Lock, error) {
	cluster, err := talosnode.Survey(r, talos.SurveyRequest{})
	if err != nil {
		return nil, err
	}
	// Plan judges a cluster that does not answer at all.
	s.unlocked = cluster.Name == ""
	if !s.unlocked && cluster.Silence() != nil {
		return nil, cluster.Silence()
	}
	return cluster.Locks(s.in.Nodes)
}

func (s *scaleDown) Plan(r *run.Run) ([]run.Step, error) {
	cluster, err := talosnode.Survey(r, talos.SurveyRequest{Probe: true})
	if err != nil {
		return nil, err
	}
	*s.out = api.ClusterOutput{Cluster: cluster.Name}
	request := talosnode.RemovalRequest{Nodes: s.in.Nodes, Options: s.in.ScaleDownOptions, MissingOK: s.in.MissingOK}
	if cluster.Name == "" || s.unlocked {
		return nil, cluster.RequireWiped(r, request, s.out)
	}
	if err := cluster.Silence(); err != nil {
		return nil, err
	}
	leavers, stores, err := cluster.PlanRemoval(r, request, s.out)
	if err != nil {
		return nil, err
	}

	var cordons, unhealthy, workers, controlPlanes []run.Step
	for _, leaver := range leavers {
		removal, name := leaver.Removal(), leaver.Result.Name
		steps := run.InUnit(name, slices.Concat(removal.Cordon, removal.Workloads, removal.Prepare, removal.Leave))
		// Under a limit, a cordon has to wait for its node's turn, and a dead node holds up the live ones.
		limited := r.MaxUnavailable() > 0
		if !limited {
			cordons, steps = append(cordons, steps[:len(removal.Cordon)]...), steps[len(removal.Cordon):]
		}
		switch {
		case leaver.UnhealthyMember() || limited && !removal.Wipes:
			unhealthy = append(unhealthy, steps...)
		case leaver.Result.ControlPlane:
			controlPlanes = append(controlPlanes, steps...)
		default:
			workers = append(workers, steps...)
		}
	}
	return slices.Concat(
		cordons, // first, so that no evicted pod lands on a node that is next
		unhealthy,
		run.InParallel(s.workersAtOnce(r, stores), workers),
		controlPlanes,
	), nil
}

func (s *scaleDown) workersAtOnce(r *run.Run, stores []string) int {
	if len(stores) == 0 {
		return cmp.Or(s.in.Parallel, defaultWorkersAtOnce)
	}
	if s.in.Parallel > 1 {
		r.Warn("the nodes go one at a time, since they may hold copies of one volume of %s", strings.Join(stores, " or "))
	}
	return 1
}
