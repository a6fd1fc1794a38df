# yaml-language-server: $schema=schemas/UpdateDeployment.json
# slipway deployment update -f examples/update-deployment.yaml
# Replaces the VM of the sandbox's contract 100, and grows its disk on the way.
contract_id: 100
remove: [vm1]
set:
  - {name: mydisk1, size: 20GiB, description: data}
add:
  - name: vm2
    type: zmachine
    data:
      flist: https://hub.example/vm.flist
      compute_capacity: {cpu: 2, memory: 2GiB}
      network:
        interfaces: [{network: net1, ip: 10.1.2.3}]
      mounts: [{name: mydisk1, mountpoint: /data}]
      # Each value is a secret, and is sealed before the run starts.
      env: {SSH_KEY: ssh-ed25519 AAAA..., DEBUG: no, EMPTY: ""}
