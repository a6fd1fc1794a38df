# Temporal on PostgreSQL, its Web UI and two workers. See docs/production.md.
name: slipway

x-credential: &credential credential:/etc/slipway/tls:ro

# How a client reaches Temporal. The credential names localhost, whatever the address.
x-client: &client
  TEMPORAL_ADDRESS: temporal:7233
  TEMPORAL_NAMESPACE: default
  TEMPORAL_TLS: "true"
  TEMPORAL_TLS_SERVER_NAME: localhost
  TEMPORAL_TLS_SERVER_CA_CERT_PATH: &authority /etc/slipway/tls/engine-ca.pem
  TEMPORAL_TLS_CLIENT_CERT_PATH: &certificate /etc/slipway/tls/engine.pem
  TEMPORAL_TLS_CLIENT_KEY_PATH: *certificate

x-job: &job
  image: temporalio/admin-tools:1.30.1
  # Some releases of the image have one that only sleeps.
  entrypoint: []
  volumes:
    - ./deploy/compose:/deploy:ro

x-slipway: &slipway
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  <<: *client
  SLIPWAY_AGE_KEY_FILE: /var/lib/slipway/age.key
  SLIPWAY_SNAPSHOT_DIR: /var/lib/slipway/snapshots
  SLIPWAY_RECEIPT_DIR: /var/lib/slipway/receipts
  SLIPWAY_STATE_DIR: /var/lib/slipway/state
  SLIPWAY_METRICS_ADDRESS: ":9233"
  SLIPWAY_LOG_FORMAT: json
  SLIPWAY_UI_URL: &ui http://127.0.0.1:8233

x-worker: &worker
  <<: *slipway
  restart: unless-stopped
  # Longer than serve's --stop-timeout, so that the changes in hand can finish.
  stop_grace_period: 45s
  healthcheck:
    test: [CMD, slipway, health]
    interval: 10s
    timeout: 10s
    start_period: 30s

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in .env, as docs/production.md shows}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the image first runs a passing server on a socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 5s
      start_period: 60s

  schema:
    <<: *job
    command: [sh, /deploy/schema.sh]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: *password
    depends_on:
      postgres: {condition: service_healthy}

  credential:
    <<: *slipway
    command: [ensure-credential, /etc/slipway/tls]
    volumes:
      - credential:/etc/slipway/tls
    healthcheck: {disable: true}

  temporal:
    image: temporalio/server:1.30.1
    restart: unless-stopped
    # The group that may read the credential.
    group_add: &readers ["10001"]
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      # It cannot be changed once the database exists.
      NUM_HISTORY_SHARDS: "16"
      DYNAMIC_CONFIG_FILE_PATH: /deploy/dynamic-config.yaml
      LOG_LEVEL: warn
      # Mutual TLS on the frontend, and between the server's own services.
      TEMPORAL_TLS_REQUIRE_CLIENT_AUTH: "true"
      TEMPORAL_TLS_FRONTEND_CERT: *certificate
      TEMPORAL_TLS_FRONTEND_KEY: *certificate
      TEMPORAL_TLS_FRONTEND_SERVER_NAME: localhost
      TEMPORAL_TLS_CLIENT1_CA_CERT: *authority
      TEMPORAL_TLS_CLIENT2_CA_CERT: *authority
      TEMPORAL_TLS_SERVER_CERT: *certificate
      TEMPORAL_TLS_SERVER_KEY: *certificate
      TEMPORAL_TLS_SERVER_CA_CERT: *authority
      TEMPORAL_TLS_INTERNODE_SERVER_NAME: localhost
    volumes:
      - *credential
      - ./deploy/compose:/deploy:ro
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 5s
      start_period: 60s
    depends_on:
      schema: {condition: service_completed_successfully}
      credential: {condition: service_completed_successfully}

  namespace: &namespace
    <<: *job
    command: [sh, /deploy/namespace.sh]
    group_add: *readers
    environment: *client
    volumes:
      - *credential
      - ./deploy/compose:/deploy:ro
    depends_on:
      temporal: {condition: service_healthy}

  ui:
    <<: *slipway
    restart: unless-stopped
    command: [slipway, ui, --listen, ":8233"]
    environment:
      <<: *client
      SLIPWAY_STATE_DIR: /tmp/state
      SLIPWAY_UI_URL: *ui
    volumes:
      - *credential
    ports:
      - 127.0.0.1:8233:8233
    healthcheck:
      # Docker keeps what a check prints, and this one would print the token.
      test: [CMD-SHELL, "slipway ui >/dev/null"]
      interval: 10s
    depends_on:
      temporal: {condition: service_healthy}

  key:
    <<: *slipway
    command: [ensure-key]
    environment: *settings
    volumes:
      - workers:/var/lib/slipway
    healthcheck: {disable: true}

  worker:
    <<: *worker
    command: [slipway, serve]
    deploy: {replicas: 2}
    env_file:
      - {path: slipway.env, required: false}
    environment: *settings
    volumes:
      - workers:/var/lib/slipway
      - *credential
    depends_on:
      key: {condition: service_completed_successfully}
      namespace: {condition: service_completed_successfully}

  # The sandbox has a namespace, a key and a worker of its own, so a rehearsal never reaches a worker with real credentials.
  sandbox-namespace:
    <<: *namespace
    profiles: [sandbox]
    environment: &rehearsal
      <<: *settings
      TEMPORAL_NAMESPACE: sandbox
      SANDBOX_DIR: /var/lib/slipway/sandbox

  sandbox:
    <<: *slipway
    profiles: [sandbox]
    command: [sh, -c, 'ensure-key && exec slipway sandbox --dir "$$SANDBOX_DIR"']
    environment: *rehearsal
    volumes:
      - sandbox:/var/lib/slipway
    healthcheck:
      test: [CMD-SHELL, 'test -s "$$SANDBOX_DIR/env"']
      interval: 2s
      start_period: 30s

  sandbox-worker:
    <<: *worker
    profiles: [sandbox]
    command: [with-sandbox, slipway, serve]
    # The simulators listen on loopback only.
    network_mode: service:sandbox
    restart: "no"
    environment: *rehearsal
    volumes:
      - sandbox:/var/lib/slipway
      - *credential
    depends_on:
      # A new sandbox has new ports and credentials.
      sandbox: {condition: service_healthy, restart: true}
      sandbox-namespace: {condition: service_completed_successfully}

volumes:
  credential:
  database:
  workers:
  sandbox:
