# yaml-language-server: $schema=schemas/ConfigureMachine.json
# A bond with a bridged VLAN on it, and LVM on a mirror.
machine: node01
layout:
  bonds:
    - name: bond0
      parents: [pxe, "52:54:00:01:00:01"]
      mode: 802.3ad
      mtu: 9000
      links:
        - {subnet: 198.19.0.0/16, mode: auto, default_gateway: true}
        - {subnet: "2001:db8:19::/64", mode: static, ip_address: "2001:db8:19::11"}
  vlans:
    - {parent: bond0, vid: 100}
  bridges:
    - name: br100
      parent: bond0.100
      links:
        - {subnet: 203.0.113.0/24, mode: static, ip_address: 203.0.113.11}
  disks:
    - match: {smallest: true}
      boot: true
      partitions:
        - {size: 512MiB, fs_type: fat32, mount_point: /boot/efi, bootable: true}
        - {size: 60GB, raid: md0}
    - match: {largest: true}
      partitions:
        - {size: 60GB, raid: md0}
        - {size: rest, fs_type: xfs, mount_point: /scratch, mount_options: noatime}
  raids:
    - {name: md0, level: 1, volume_group: system}
  volume_groups:
    - name: system
      volumes:
        - {name: swap, size: 4GiB, fs_type: swap}
        - {name: root, size: rest, fs_type: ext4, mount_point: /}
