# Temporal on PostgreSQL, its Web UI and two workers. See docs/production.md.
name: slipway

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
  TEMPORAL_ADDRESS: temporal:7233
  TEMPORAL_NAMESPACE: default
  SLIPWAY_AGE_KEY_FILE: /var/lib/slipway/age.key
  SLIPWAY_SNAPSHOT_DIR: /var/lib/slipway/snapshots
  SLIPWAY_STATE_DIR: /var/lib/slipway/state
  SLIPWAY_METRICS_ADDRESS: ":9233"
  SLIPWAY_LOG_FORMAT: json
  SLIPWAY_UI_URL: http://127.0.0.1:8233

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

  temporal:
    image: temporalio/server:1.30.1
    restart: unless-stopped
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
    volumes:
      - ./deploy/compose:/deploy:ro
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 5s
      start_period: 60s
    depends_on:
      schema: {condition: service_completed_successfully}

  namespace: &namespace
    <<: *job
    command: [sh, /deploy/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
    depends_on:
      temporal: {condition: service_healthy}

  ui:
    image: temporalio/ui:2.34.0
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NOTIFY_ON_NEW_VERSION: "false"
    ports:
      - 127.0.0.1:8233:8080
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "8080"]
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
    depends_on:
      # A new sandbox has new ports and credentials.
      sandbox: {condition: service_healthy, restart: true}
      sandbox-namespace: {condition: service_completed_successfully}

volumes:
  database:
  workers:
  sandbox:
