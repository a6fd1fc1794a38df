# yaml-language-server: $schema=schemas/EnrollMachine.json
# slipway machine enroll -f examples/enroll.yaml
# These values fit the sandbox's first server.
hostname: node01
pxe_mac_address: "52:54:00:00:00:01"
power_type: ipmi
power_parameters:
  power_address: 198.18.0.1
  power_user: admin
  # Sealed before the run starts. To keep it out of the file too, write
  # {secret: BMC} and set SLIPWAY_SECRET_BMC.
  power_pass: sandbox-bmc-pass
zone: rack1
tags: [compute]
