package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/metric"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/workflows"
)

const (
	censusLimit = 5 * time.Second
	// censusRest keeps scrapes, which anyone may send, from loading Temporal.
	censusRest = 2 * time.Second
)

var (
	upDesc       = prometheus.NewDesc("slipway_temporal_up", "Whether Temporal answered the queries behind the gauges of runs.", nil, nil)
	keptDesc     = prometheus.NewDesc("slipway_runs", "Runs that Temporal keeps, whoever carried them out.", []string{metric.Outcome}, nil)
	openDesc     = prometheus.NewDesc("slipway_runs_open", "Runs that have not ended.", []string{metric.Workflow}, nil)
	stuckDesc    = prometheus.NewDesc("slipway_runs_stuck", "Runs that wait for retry or abandon.", []string{metric.Workflow}, nil)
	approvalDesc = prometheus.NewDesc("slipway_runs_awaiting_approval", "Runs that wait for approval.", []string{metric.Workflow}, nil)
	stalledDesc  = prometheus.NewDesc("slipway_runs_unattended", "Runs that have work to do, and no worker.", []string{metric.Workflow}, nil)
	replayDesc   = prometheus.NewDesc("slipway_runs_failing_replay", "Runs that no worker can carry on.", []string{metric.Workflow}, nil)
)

// Census counts runs by asking Temporal, so that it sees those of other processes and survives a restart.
type Census struct {
	Host *worker.Host
	Runs *client.Client

	mu    sync.Mutex
	taken time.Time
	found []prometheus.Metric
}

// Describe implements prometheus.Collector.
func (*Census) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{upDesc, keptDesc, openDesc, stuckDesc, approvalDesc, stalledDesc, replayDesc} {
		out <- desc
	}
}

// Collect implements prometheus.Collector. A count that cannot be had is left out: a zero would end an alert.
func (c *Census) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.taken) > censusRest {
		ctx, cancel := context.WithTimeout(context.Background(), censusLimit)
		defer cancel()
		if found, err := c.take(ctx); err != nil {
			c.found = []prometheus.Metric{gauge(upDesc, 0)}
		} else {
			c.found = append(found, gauge(upDesc, 1))
		}
		c.taken = time.Now()
	}
	for _, m := range c.found {
		out <- m
	}
}

func gauge(desc *prometheus.Desc, n int64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(n), labels...)
}

func (c *Census) take(ctx context.Context) (found []prometheus.Metric, err error) {
	// These are counted from memos, so that the alert for a stuck run needs no search attribute.
	open, err := c.openRuns(ctx)
	if err != nil {
		return nil, err
	}
	for desc, counts := range map[*prometheus.Desc]func(client.Status) bool{
		openDesc:     func(s client.Status) bool { return s.Open },
		stuckDesc:    func(s client.Status) bool { return s.Outcome == api.Stuck },
		approvalDesc: client.Status.AwaitsApproval,
		stalledDesc:  func(s client.Status) bool { return s.Stalled() && !s.IsDryRun() },
		replayDesc:   func(s client.Status) bool { return s.ReplayFailure != "" },
	} {
		byWorkflow := map[string]int64{}
		for _, run := range open {
			if counts(*run) {
				byWorkflow[run.Workflow]++
			}
		}
		for _, name := range workflows.Names() {
			found = append(found, gauge(desc, byWorkflow[name], name))
		}
	}
	if !c.Host.Indexed {
		return found, nil
	}
	for _, outcome := range api.Outcomes() {
		kept, err := c.Host.Client.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: worker.OutcomeQuery(outcome)})
		if err != nil {
			return nil, err
		}
		found = append(found, gauge(keptDesc, kept.GetCount(), string(outcome)))
	}
	return found, nil
}

func (c *Census) openRuns(ctx context.Context) (open []*client.Status, err error) {
	for info, err := range c.Host.Search(ctx, worker.Filter{Open: true}) {
		if err != nil {
			return nil, err
		}
		run, err := c.Runs.Describe(ctx, info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId())
		if err != nil && !api.IsType(err, api.NotFound) {
			return nil, err
		}
		open = append(open, &run)
	}
	return open, c.Runs.Examine(ctx, open...)
}
