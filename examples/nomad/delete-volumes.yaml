# yaml-language-server: $schema=../schemas/DeleteVolumes.json
# slipway volume delete -f delete-volumes.yaml
namespace: default
volumes: [my-volume]
stop_jobs: [web]
snapshot: true
timeout: 15m
