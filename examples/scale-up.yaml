# yaml-language-server: $schema=schemas/ScaleUpCluster.json
# slipway cluster scale-up -f examples/scale-up.yaml
# In the sandbox this adds back what scale-down.yaml removes, after:
#   export SLIPWAY_SECRET_WORKER="$(cat "$(dirname "$TALOSCONFIG")/worker.yaml")"
#   export SLIPWAY_SECRET_CP3="$(cat "$(dirname "$TALOSCONFIG")/cp-3.yaml")"
config: {secret: WORKER}
nodes:
  - address: 198.19.250.13
  - address: 198.19.250.3
    config: {secret: CP3}
