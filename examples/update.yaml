# yaml-language-server: $schema=schemas/UpdateMachine.json
machine: node01
zone: rack1
tags: [web]
remove_tags: [compute]
# This changes what MAAS stores. Set the account on the BMC first.
power_parameters:
  power_user: admin
  power_pass: sandbox-bmc-pass
