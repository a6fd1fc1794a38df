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
      - alert: SlipwayAuditFindings
        # It needs `serve --audit-interval`. Runs have alerts of their own.
        expr: max by (kind) (slipway_audit_findings{kind!~"quorum_at_risk|stuck_run|unattended_run"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The audit has {{ $value }} finding(s) of the kind {{ $labels.kind }}"
          description: "`slipway audit` shows each, with the command that mends it."
      - alert: SlipwayQuorumAtRisk
        expr: max(slipway_audit_findings{kind="quorum_at_risk"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "A Talos cluster has lost etcd's quorum, or loses it with one more control plane"
          description: "`slipway audit` names the cluster and its dead members."
      - alert: SlipwayBlind
        expr: absent(slipway_temporal_up == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No slipway worker reaches Temporal, so a stuck run would go unnoticed"
