# yaml-language-server: $schema=schemas/DeployMachine.json
machine: node01
deploy:
  distro_series: noble
  # Real user data installs and starts the Nomad agent. On the sandbox, the second line stands for that.
  user_data: |
    #cloud-config
    # sandbox-join: nomad
join: nomad
