# yaml-language-server: $schema=schemas/DecommissionMachine.json
# slipway machine decommission -f examples/decommission.yaml
machine: node01
erase: secure
allow_deployed: true
