# yaml-language-server: $schema=schemas/ScaleDownCluster.json
# slipway cluster scale-down -f examples/scale-down.yaml
nodes: [w-3, cp-3]
# A drain that a disruption budget holds for this long is undone.
timeout: 15m
missing_ok: true
