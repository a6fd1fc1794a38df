# yaml-language-server: $schema=schemas/EnrollMachine.json
# From the rack to a running system in one run. The layout names no MAC and no
# serial, so it would serve every machine of the rack.
hostname: node03
pxe_mac_address: "52:54:00:00:00:03"
power_type: ipmi
power_parameters:
  power_address: 198.18.0.3
  power_user: admin
  power_pass: sandbox-bmc-pass
layout:
  interfaces:
    - match: {pxe: true}
      links: [{subnet: 198.19.0.0/16, mode: auto}]
  storage_layout: lvm
  disks:
    - match: {tags: [rotary], min_size: 100GB}
      fs_type: xfs
      mount_point: /data
deploy:
  distro_series: noble
  # A secret: it is sealed before the run starts.
  user_data: |
    #cloud-config
    packages: [htop]
