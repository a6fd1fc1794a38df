# Save as ~/.config/slipway/config.yaml, or name it in SLIPWAY_CONFIG.
# An input picks a connection by name: `connection: staging`.
connections:
  staging:
    maas:
      url: https://maas.staging.example:5443/MAAS
      api_key: {secret: STAGING_MAAS}
secrets_dir: /etc/slipway/secrets
