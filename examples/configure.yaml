# yaml-language-server: $schema=schemas/ConfigureMachine.json
# slipway machine configure -f examples/configure.yaml
# For the machine that enroll.yaml adds.
machine: node01
layout:
  interfaces:
    - match: {mac: "52:54:00:00:00:01"}
      links:
        - {subnet: 198.19.0.0/16, mode: static, ip_address: 198.19.0.11, default_gateway: true}
  disks:
    - match: {serial: S1-0}
      boot: true
      tags: [os_drive]
      partitions:
        - {size: 1GB, fs_type: fat32, mount_point: /boot/efi, bootable: true}
        - {size: 32GB, fs_type: ext4, label: os, mount_point: /}
