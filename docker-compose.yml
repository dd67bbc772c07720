# A fleet on one machine. docs/deploy.md says how to make the .env file that holds its four secrets.
name: holdfast

x-holdfast: &holdfast
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    postgres: { condition: service_healthy }
    bucket: { condition: service_completed_successfully }
    temporal-namespace: { condition: service_completed_successfully }

x-object-keys: &object-keys # Logs mask this value, so it must be no word that they use.
  AWS_ACCESS_KEY_ID: OBJECTSKEYID
  AWS_SECRET_ACCESS_KEY: ${OBJECTS_SECRET:?set it in .env}

x-shared-state: &shared-state
  <<: *object-keys
  HOLDFAST_DATABASE_URL: postgres://holdfast:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/holdfast
  HOLDFAST_SECRET_KEY: ${HOLDFAST_SECRET_KEY:?set it in .env}
  HOLDFAST_BLOB_URL: s3://holdfast
  AWS_ENDPOINT_URL: http://objects:8333
  TEMPORAL_ADDRESS: temporal:7233

x-often: &often
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 60s

services:
  control-plane:
    <<: *holdfast
    command: [server]
    user: node
    environment:
      <<: *shared-state
      HOLDFAST_URL: http://0.0.0.0:7234
      HOLDFAST_TOKEN: ${HOLDFAST_TOKEN:?set it in .env}
    # Holds the variables that config.yaml names for chat and single sign-on. Workers do not get them.
    env_file: [{ path: .env.control-plane, required: false }]
    ports: ["127.0.0.1:7234:7234"]
    # Holds policy.yaml and config.yaml.
    volumes: ["control-plane:/var/lib/holdfast"]
    healthcheck:
      <<: *often
      test: [CMD, curl, -fsS, "http://127.0.0.1:7234/readyz"]

  worker:
    <<: *holdfast
    command: [worker]
    # It starts as root and becomes the image's HOLDFAST_USER, which keeps these variables from commands.
    # KILL lets the container's init pass a signal on to it.
    user: root
    cap_add: [SETUID, SETGID, KILL]
    deploy: { replicas: 2 }
    environment:
      <<: *shared-state
      HOLDFAST_PROBE_URL: http://0.0.0.0:7235
      # Each of these is passed on only if it is set.
      HOLDFAST_MODEL:
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
      ANTHROPIC_WORKSPACE_ID:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      OPENROUTER_API_KEY:
      GEMINI_API_KEY:
      HOLDFAST_MODE:
      HOLDFAST_PROXY_ENDPOINT:
      OTEL_EXPORTER_OTLP_ENDPOINT:
      OTEL_EXPORTER_OTLP_HEADERS:
    # Holds workspaces and claims. It has no name, so that each replica gets its own: hosts must not share a home.
    volumes: ["/var/lib/holdfast"]
    # Stopping a container kills its commands, so wait for them first. `stop` and `down` run this hook; `up` does not.
    # `|| true` lets a worker stop while the database is down, since Compose gives up on a hook that fails.
    pre_stop:
      - command: [sh, -c, "holdfast drain || true"]
    stop_grace_period: 30s
    healthcheck:
      <<: *often
      test: [CMD, curl, -fsS, "http://127.0.0.1:7235/readyz"]

  # Holds the store, the conversations and Temporal's two databases.
  postgres:
    image: postgres:17.11-trixie
    user: postgres
    restart: unless-stopped
    # Ten connections for each Holdfast process, and the rest for Temporal.
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: holdfast
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *often
      # Over TCP, which the server that sets up a new volume does not answer.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, holdfast]

  # Holds snapshots and large output.
  objects:
    image: chrislusf/seaweedfs:4.18
    user: seaweed
    restart: unless-stopped
    # Only the S3 gateway asks for a key, so the parts behind it stay on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      # The image may otherwise reserve a gigabyte of disk for each empty volume.
      - -master.volumePreallocate=false
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *object-keys
    volumes: ["objects:/data"]
    healthcheck:
      <<: *often
      test: [CMD, curl, -fsS, "http://127.0.0.1:8333/healthz"]

  # This service, temporal-schema and temporal-namespace prepare the others and exit.
  bucket:
    image: chrislusf/seaweedfs:4.18
    user: seaweed
    depends_on:
      objects: { condition: service_healthy }
    environment:
      <<: *object-keys
      AWS_ENDPOINT_URL: http://objects:8333
    entrypoint: [sh, -ec]
    command:
      - |
        bucket() { curl -fsS --aws-sigv4 aws:amz:us-east-1:s3 -u "$$AWS_ACCESS_KEY_ID:$$AWS_SECRET_ACCESS_KEY" "$$@" "$$AWS_ENDPOINT_URL/holdfast"; }
        bucket --head || bucket -X PUT

  temporal-schema:
    image: temporalio/admin-tools:1.31.2
    user: temporal
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: holdfast
      SQL_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    entrypoint: [sh, -ec]
    # Each step does nothing where it has been done before.
    command:
      - |
        prepare() {
          temporal-sql-tool --db "$$1" create
          temporal-sql-tool --db "$$1" setup-schema -v 0.0
          temporal-sql-tool --db "$$1" update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        prepare temporal temporal
        prepare temporal_visibility visibility

  temporal:
    image: temporalio/server:1.31.2
    user: temporal
    restart: unless-stopped
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: holdfast
      POSTGRES_PWD: ${POSTGRES_PASSWORD:?set it in .env}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    configs:
      - { source: temporal, target: /etc/temporal/dynamic.yaml }
    healthcheck:
      <<: *often
      test: [CMD, nc, -z, 127.0.0.1, "7233"]

  temporal-namespace:
    image: temporalio/admin-tools:1.31.2
    user: temporal
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint: [sh, -ec]
    # The server opens its port before it can serve.
    command:
      - |
        for attempt in $$(seq 60); do
          temporal operator namespace describe -n default && exit
          temporal operator namespace create -n default || sleep 2
        done
        exit 1

  temporal-ui:
    image: temporalio/ui:2.49.1
    user: temporal
    restart: unless-stopped
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    healthcheck:
      <<: *often
      test: [CMD, nc, -z, 127.0.0.1, "8080"]

configs:
  temporal:
    content: |
      frontend.enableServerVersionCheck: [{ value: false }]
      matching.numTaskqueueReadPartitions: [{ value: 1 }]
      matching.numTaskqueueWritePartitions: [{ value: 1 }]

volumes:
  control-plane:
  postgres:
  objects:
