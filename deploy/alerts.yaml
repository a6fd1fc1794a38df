# Prometheus rules for `slipway serve --metrics-address`. Every worker of a
# namespace reports the same gauges, hence max.
groups:
  - name: slipway
    rules:
      - alert: SlipwayRunStuck
        expr: max by (workflow) (slipway_runs_stuck) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} {{ $labels.workflow }} run(s) are stuck, and hold their locks"
          description: "See `slipway list --outcome stuck` and `slipway status ID`, then retry or abandon."
      - alert: SlipwayRunUnattended
        expr: max by (workflow) (slipway_runs_unattended) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Nothing is working on {{ $value }} open {{ $labels.workflow }} run(s), which hold their locks"
          description: "See `slipway list --open`, then resume or cancel each."
      - alert: SlipwayRunCannotGoOn
        expr: max by (workflow) (slipway_runs_failing_replay) > 0 or sum by (workflow) (increase(slipway_workflow_task_failures_total[25m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "A worker cannot carry on a {{ $labels.workflow }} run, which holds its locks and undoes nothing"
          description: "`slipway list --open` names the run. After an upgrade, let the earlier release finish it."
      - alert: SlipwayBlind
        expr: absent(slipway_temporal_up == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No slipway worker reaches Temporal, so a stuck run would go unnoticed"
