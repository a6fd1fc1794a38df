# slipway cluster destroy -f examples/destroy.yaml
confirm: sandbox
