# yaml-language-server: $schema=schemas/DecommissionMachine.json
# slipway machine decommission -f examples/evacuate.yaml
machine: n-1
evacuate:
  deadline: 10m
erase: secure
# The sandbox's CSI plugin keeps no data on its hosts. For one that does, set a before_erase check instead.
allow_unchecked_erase: true
