# yaml-language-server: $schema=schemas/ConfigureMachine.json
# One layout for a whole rack: it has no serial and no MAC.
machine: node01
layout:
  interfaces:
    - {alias: uplinks, match: {speed: 10Gbps, count: 2}}
  bonds:
    - name: bond0
      parents: [uplinks]
      mac_address: pxe
      mode: 802.3ad
      accept_ra: false
      links:
        - {subnet: 198.19.0.0/16, mode: auto} # or the subnet's name
  disks:
    - match: {boot: true}
      partitions:
        - {size: 512MiB, fs_type: fat32, mount_point: /boot/efi, bootable: true}
        - {size: 50GiB, raid: md0}
    - match: {rest: true}
      partitions:
        - {size: 50GiB, raid: md0}
  raids:
    - {name: md0, level: 1, volume_group: system}
  volume_groups:
    - name: system
      volumes:
        - {name: root, size: 40%, fs_type: ext4, mount_point: /}
        - {name: data, size: 100%, fs_type: xfs, mount_point: /srv}
