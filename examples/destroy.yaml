# yaml-language-server: $schema=schemas/DestroyCluster.json
# slipway cluster destroy -f examples/destroy.yaml
confirm: sandbox
