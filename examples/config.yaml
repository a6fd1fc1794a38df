# yaml-language-server: $schema=schemas/config.json
# Save as ~/.config/slipway/config.yaml, or name it in SLIPWAY_CONFIG.
# An input picks a connection by name: `connection: staging`.
connections:
  staging:
    maas:
      url: https://maas.staging.example:5443/MAAS
      api_key: {secret: STAGING_MAAS}
    # The most nodes of each of its clusters that may be out at once, whichever runs take them.
    max_unavailable: 2
secrets_dir: /etc/slipway/secrets
# Each program gets the machine's facts as JSON on standard input, and must exit 0 before the machine is erased.
# before_erase:
#   - {name: no-replicas, command: [/usr/local/bin/no-replicas, --strict], timeout: 2m}
# `node maintain --task firmware` runs this for a drained node. The health checks must pass once it is back in service.
# tasks:
#   - {name: firmware, command: [/usr/local/bin/flash-firmware], timeout: 45m}
# health_checks:
#   - {name: ingress, command: [/usr/local/bin/probe-ingress]}
