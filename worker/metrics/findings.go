package metrics

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/slipway-dev/slipway/worker/audit"
)

var (
	findingsDesc = prometheus.NewDesc("slipway_audit_findings", "What the latest audit found.", []string{"kind"}, nil)
	auditedDesc  = prometheus.NewDesc("slipway_audit_timestamp_seconds", "When the latest audit ended.", nil, nil)
)

// Findings counts those of an audit that is repeated on a timer, so that a scrape never loads the systems.
type Findings struct {
	latest atomic.Pointer[[]prometheus.Metric]
}

// Describe implements prometheus.Collector.
func (*Findings) Describe(out chan<- *prometheus.Desc) {
	out <- findingsDesc
	out <- auditedDesc
}

// Collect implements prometheus.Collector. It has nothing until the first audit ends.
func (f *Findings) Collect(out chan<- prometheus.Metric) {
	if latest := f.latest.Load(); latest != nil {
		for _, m := range *latest {
			out <- m
		}
	}
}

// Keep audits now, and then after each pause, until the context ends.
func (f *Findings) Keep(ctx context.Context, auditor audit.Auditor, pause time.Duration, log *slog.Logger) {
	counts := map[audit.Kind]int64{}
	for {
		report, err := auditor.Run(ctx)
		if err != nil {
			return
		}
		now := map[audit.Kind]int64{}
		for _, finding := range report.Findings {
			now[finding.Kind]++
		}
		found := []prometheus.Metric{gauge(auditedDesc, time.Now().Unix())}
		for _, kind := range audit.Kinds() {
			// While a system is away a count does not fall: that would end an alert.
			if report.Complete() || kind == audit.Unreachable || now[kind] > counts[kind] {
				counts[kind] = now[kind]
			}
			found = append(found, gauge(findingsDesc, counts[kind], string(kind)))
		}
		f.latest.Store(&found)
		log.Debug("audited", "findings", len(report.Findings))
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
