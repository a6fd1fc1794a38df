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
      - alert: SlipwayBlind
        expr: absent(slipway_temporal_up == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No slipway worker reaches Temporal, so a stuck run would go unnoticed"
