# yaml-language-server: $schema=schemas/EnrollMachine.json
# slipway machine enroll -f examples/enroll-proxmox.yaml --dry-run
# The sandbox can plan this, but has no such VM.
hostname: vm109
pxe_mac_address: "52:54:00:00:01:09"
power_type: proxmox
power_parameters:
  power_address: 198.18.200.1
  power_user: maas@pve
  power_token_name: power
  # Sealed before the run starts. Write {secret: PVE} to read SLIPWAY_SECRET_PVE instead.
  power_token_secret: example-token
  power_vm_name: 109
