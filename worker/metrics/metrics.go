// Package metrics is what `slipway serve` shows to Prometheus and to health probes.
package metrics

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.temporal.io/sdk/client"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/metric"
	"github.com/slipway-dev/slipway/workflows"
)

// What Temporal's SDK calls a workflow task that failed, and the label that names its workflow.
const (
	sdkTaskFailed = "temporal_workflow_task_execution_failed"
	sdkWorkflow   = "workflow_type"
)

// otherWorkflow stands for locks and windows, and for any name that a raw start made up.
const otherWorkflow = "other"

// Registry holds one process's metrics.
type Registry struct {
	*prometheus.Registry
	ended, failed, tasks *prometheus.CounterVec
	steps                *prometheus.HistogramVec
}

// NewRegistry returns a registry with nothing counted yet.
func NewRegistry() *Registry {
	r := &Registry{Registry: prometheus.NewRegistry()}
	r.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(r.Registry)
	r.ended = add.NewCounterVec(prometheus.CounterOpts{Name: metric.RunsEnded, Help: "Runs that this worker ended."},
		[]string{metric.Workflow, metric.Outcome})
	r.failed = add.NewCounterVec(prometheus.CounterOpts{Name: metric.BackendErrors, Help: "Attempts of this worker's activities, and looks of its waits, that failed."},
		[]string{metric.System, metric.Type})
	r.tasks = add.NewCounterVec(prometheus.CounterOpts{Name: metric.TaskFailures, Help: "Times that this worker could not carry a run on, as when its history does not replay."},
		[]string{metric.Workflow})
	r.steps = add.NewHistogramVec(prometheus.HistogramOpts{
		Name: metric.StepDuration, Help: "How long the steps and undos that this worker ended took.",
		Buckets: []float64{0.1, 0.5, 2, 10, 30, 60, 180, 600, 1800, 3600, 4 * 3600},
	}, []string{metric.Workflow, metric.Step, metric.State})
	// Prometheus sees no increase in a series that begins at 1.
	r.tasks.WithLabelValues(otherWorkflow)
	for _, name := range workflows.Names() {
		r.tasks.WithLabelValues(name)
		for _, outcome := range api.Outcomes() {
			if outcome != api.Stuck {
				r.ended.WithLabelValues(name, string(outcome))
			}
		}
	}
	return r
}

// Page serves the metrics. Those that can be had are served even if Temporal is away.
func (r *Registry) Page() http.Handler {
	return promhttp.HandlerFor(r, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// Handler is for a Temporal client's options. It keeps slipway's own metrics, and of the SDK's the failed workflow tasks.
func (r *Registry) Handler() client.MetricsHandler { return handler{registry: r} }

type handler struct {
	registry *Registry
	tags     map[string]string
}

func (h handler) WithTags(tags map[string]string) client.MetricsHandler {
	merged := make(map[string]string, len(h.tags)+len(tags))
	maps.Copy(merged, h.tags)
	maps.Copy(merged, tags)
	return handler{h.registry, merged}
}

func (h handler) Counter(name string) client.MetricsCounter {
	switch name {
	case metric.RunsEnded:
		return counter{h.registry.ended.WithLabelValues(h.tags[metric.Workflow], h.tags[metric.Outcome])}
	case metric.BackendErrors:
		return counter{h.registry.failed.WithLabelValues(h.tags[metric.System], h.tags[metric.Type])}
	case sdkTaskFailed:
		workflow := h.tags[sdkWorkflow]
		if !slices.Contains(workflows.Names(), workflow) {
			workflow = otherWorkflow
		}
		return counter{h.registry.tasks.WithLabelValues(workflow)}
	default:
		return client.MetricsNopHandler.Counter(name)
	}
}

func (h handler) Timer(name string) client.MetricsTimer {
	if name == metric.StepDuration {
		return timer{h.registry.steps.WithLabelValues(h.tags[metric.Workflow], h.tags[metric.Step], h.tags[metric.State])}
	}
	return client.MetricsNopHandler.Timer(name)
}

func (handler) Gauge(name string) client.MetricsGauge { return client.MetricsNopHandler.Gauge(name) }

type counter struct{ total prometheus.Counter }

func (c counter) Inc(n int64) { c.total.Add(float64(n)) }

type timer struct{ prometheus.Observer }

func (t timer) Record(d time.Duration) { t.Observe(d.Seconds()) }
