package starter

import (
	"context"
	"sync"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker/audit"
	"github.com/slipway-dev/slipway/worker/inventory"
	"github.com/slipway-dev/slipway/worker/metrics"
)

// startAudits keeps the counts of findings among the metrics, if that is asked for.
func (s *server) startAudits(ctx context.Context) error {
	switch {
	case s.auditInterval == 0:
		return nil
	case s.auditInterval < 0:
		return api.Errorf(api.InvalidInput, "--audit-interval is negative; give a pause such as 10m, or 0 for no audits")
	case s.metricsAddress == "":
		return api.Errorf(api.InvalidInput, "--audit-interval only feeds the metrics; give --metrics-address too")
	}
	reader, err := inventory.NewReader(s.Settings, s.Connections)
	if err != nil {
		return err
	}
	findings := &metrics.Findings{}
	s.registry.MustRegister(findings)
	ctx, stop := context.WithCancel(ctx)
	var auditing sync.WaitGroup
	auditing.Go(func() { findings.Keep(ctx, audit.Auditor{Reader: reader, Session: s.Session}, s.auditInterval, s.log) })
	s.OnClose(func() {
		stop()
		auditing.Wait()
	})
	return nil
}
