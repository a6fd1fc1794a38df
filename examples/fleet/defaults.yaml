# What the rows of rack1.csv share, for `slipway fleet enroll --defaults`.
power_type: ipmi
power_parameters:
  power_user: admin
  power_pass: {secret: BMC}
zone: rack1
