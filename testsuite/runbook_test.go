package testsuite_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/workflows/machine"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/run"
)

// serviceInput is the input of a runbook that only this test has. It shows that the step packages compose.
type serviceInput struct{ api.ConfigureInput }

func (*serviceInput) Workflow() string { return "ServiceMachine" }

// service drains a machine's node, whatever its scheduler, tags the machine, and puts the node back.
type service struct {
	in      *serviceInput
	out     *api.Evacuated
	machine machine.Machine
	node    node.Node
}

func (s *service) Locks(r *run.Run) ([]run.Lock, error) {
	locks, err := s.machine.Find(r, s.in.Machine, api.Expected{})
	if err != nil {
		return nil, err
	}
	marks, err := run.Do(r, maas.Identify, s.machine.SystemID)
	if err != nil {
		return nil, err
	}
	s.node = find.Open(topology.Match(marks, find.Survey(r, marks, "").Clusters, "").Of(topology.Proven)[0].Node)
	return append(locks, s.node.Locks()...), nil
}

func (s *service) Plan(r *run.Run) ([]run.Step, error) {
	drain, err := s.node.DrainForMaintenance(r, node.Request{Report: s.out})
	if err != nil {
		return nil, err
	}
	return slices.Concat(
		drain.Cordon, drain.Workloads, drain.SystemJobs,
		s.machine.Tag([]string{"serviced"}),
		s.node.ReturnToService(),
		[]run.Step{{Name: "await-node", Summary: "Wait until it takes work", Guard: func(r *run.Run) error { return s.node.AwaitJoined(r) }}},
	), nil
}

type servicePlugin struct {
	sdkworker.PluginBase
	env run.Env
}

func (*servicePlugin) Name() string { return "service" }

func (p *servicePlugin) StartWorker(ctx context.Context, options sdkworker.PluginStartWorkerOptions, next func(context.Context, sdkworker.PluginStartWorkerOptions) error) error {
	run.Define(run.Spec[*serviceInput, api.Evacuated]{
		Systems: []string{maas.System}, Searches: func(*serviceInput) []string { return find.Systems }, Timeout: time.Hour,
		New: func(in *serviceInput, out *api.Evacuated) run.Operation { return &service{in: in, out: out} },
	}).Register(options.WorkerRegistry.(sdkworker.WorkflowRegistry), p.env)
	return next(ctx, options)
}

func (w clustersWorld) service(name string) api.Report {
	host := w.Host()
	options := host.Options()
	options.Plugins = append(options.Plugins, &servicePlugin{env: run.Env{Installation: host.Installation, Timing: host.Timing, Pins: host.Connections.Pins, Searched: host.Connections.Searched, Names: host.Connections.Names}})
	options.Interceptors, options.DeadlockDetectionTimeout = w.Interceptors, harness.Patience
	worker, err := host.Start(w.Queue(), options)
	require.NoError(w.T, err)
	defer worker.Stop()
	in := &serviceInput{api.ConfigureInput{Machine: name, Recommission: true}}
	started, err := w.Client().ExecuteWorkflow(w.T.Context(), client.StartWorkflowOptions{TaskQueue: w.Queue()}, in.Workflow(), in)
	require.NoError(w.T, err)
	return w.Attach(started.GetID(), started.GetRunID()).Until("the run is over", func(r api.Report) bool { return r.Outcome != "" })
}

func TestOneRunbookServicesANomadClient(t *testing.T) {
	w := newClustersWorld(t)
	var eligible bool
	var attached []string
	w.before("MAASTagMachine", func() { eligible, attached = w.nomad.Eligible("n-1"), w.volume().Attached })
	harness.Expect(t, w.service("n-1"), api.Done)
	assert.False(t, eligible)
	assert.NotContains(t, attached, "n-1")
	assert.Contains(t, row(w.World, "n-1").Tags, "serviced")
	w.assertInService("n-1")
}

func TestOneRunbookServicesATalosNodeThatARemovalWouldRefuse(t *testing.T) {
	w := newClustersWorld(t)
	w.Kube.Put(kube.Pod("db-0", "db", "w-1", byStatefulSet, mountingHost("/var/db", false)))
	w.assertRefused(scaleDownOf("w-1"), api.VolumeLoss)
	w.StopWorker()
	var cordoned bool
	w.before("MAASTagMachine", func() { cordoned = w.node("w-1").Spec.Unschedulable })
	report := w.service("w-1")
	harness.Expect(t, report, api.Done)
	assert.True(t, cordoned)
	assert.NotEmpty(t, harness.Output[api.Evacuated](t, report).Clusters[0].Nodes[0].Evicted)
	w.assertInService("w-1")
}
