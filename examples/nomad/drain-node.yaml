# yaml-language-server: $schema=../schemas/DrainNode.json
# slipway node drain -f drain-node.yaml
node: n-1
deadline: 10m
