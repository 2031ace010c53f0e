# A broker and the four services on a Linux host; see docs/deploying.md.
#   docker compose --profile nvidia up --build --detach            everything; the other profiles are amd and cpu
#   docker compose up --build --detach profiler-nvidia             one more GPU host
name: arbor

x-common: &common
  build: .
  user: ${ARBOR_USER:?set it to the UID:GID that owns the deployment's folder}
  # The address in a credentials file then means the same inside a container as outside.
  network_mode: host
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-health: &health
  interval: 30s
  timeout: 10s
  start_period: 1m

x-credentials: &credentials
  type: bind
  target: /run/arbor/credentials.json
  read_only: true
  bind: {create_host_path: false}

x-model-key: &model-key
  ANTHROPIC_API_KEY:
  ANTHROPIC_AUTH_TOKEN:
  ANTHROPIC_BASE_URL:

x-profiler: &profiler
  <<: *common
  command: [serve, profiler, --credentials, /run/arbor/credentials.json, --health, "8704", --workbench, "${ARBOR_WORKBENCH:-localhost}"]
  healthcheck:
    <<: *health
    test: [CMD, /opt/arbor/venv/bin/python, -I, -m, arbor_cli.healthcheck, "8704"]
  hostname: ${ARBOR_HOST:?set it to this host's name, which tells its devices from those of other hosts}
  stop_grace_period: 2m # it has a server to stop
  shm_size: 16gb # an engine's workers talk through it
  working_dir: /models
  env_file:
    - {path: "${ARBOR_DEPLOYMENT}/profiler.env", required: false} # what servers need, such as HF_TOKEN
  volumes:
    - {<<: *credentials, source: "${ARBOR_DEPLOYMENT}/profiler.json"}
    - profiler:/var/lib/arbor
    - ${ARBOR_LOCKS:-locks}:/var/lib/arbor-locks
    - ${ARBOR_MODELS:-models}:/models:ro

services:
  broker:
    <<: *common
    command: [serve, broker, /run/arbor/broker]
    healthcheck:
      <<: *health
      test: [CMD, /opt/arbor/venv/bin/python, -I, -m, arbor_cli.healthcheck, /run/arbor/broker]
    volumes:
      - type: bind # its keys, and the log
        source: ${ARBOR_DEPLOYMENT:?set it to the folder that arbor init created}/broker-1
        target: /run/arbor/broker
        bind: {create_host_path: false}

  orchestrator:
    <<: *common
    command: [serve, orchestrator, --credentials, /run/arbor/credentials.json, --health, "8701"]
    healthcheck:
      <<: *health
      test: [CMD, /opt/arbor/venv/bin/python, -I, -m, arbor_cli.healthcheck, "8701"]
    environment: *model-key
    volumes:
      - {<<: *credentials, source: "${ARBOR_DEPLOYMENT}/orchestrator.json"}
      - orchestrator:/var/lib/arbor

  critic:
    <<: *common
    command: [serve, critic, --credentials, /run/arbor/credentials.json, --health, "8702"]
    healthcheck:
      <<: *health
      test: [CMD, /opt/arbor/venv/bin/python, -I, -m, arbor_cli.healthcheck, "8702"]
    environment: *model-key
    volumes:
      - {<<: *credentials, source: "${ARBOR_DEPLOYMENT}/critic.json"}
      - critic:/var/lib/arbor

  specialist:
    <<: *common
    command: [serve, specialist, --credentials, /run/arbor/credentials.json, --health, "8703"]
    healthcheck:
      <<: *health
      test: [CMD, /opt/arbor/venv/bin/python, -I, -m, arbor_cli.healthcheck, "8703"]
    environment: *model-key
    volumes:
      - {<<: *credentials, source: "${ARBOR_DEPLOYMENT}/specialist.json"}
      - specialist:/var/lib/arbor

  profiler-nvidia:
    <<: *profiler
    profiles: [nvidia]
    build:
      args: {BASE: "${ARBOR_ENGINE_IMAGE:-vllm/vllm-openai:latest}"}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  profiler-amd:
    <<: *profiler
    profiles: [amd]
    build:
      args: {BASE: "${ARBOR_ENGINE_IMAGE:-vllm/vllm-openai-rocm:latest}"}
    devices: [/dev/kfd, /dev/dri]
    group_add: ["${ARBOR_GPU_GROUP:-video}"] # the group that owns /dev/kfd, by number

  profiler-cpu:
    <<: *profiler
    profiles: [cpu]
    build:
      args: {BASE: "${ARBOR_ENGINE_IMAGE:-python:3.11-slim}"}

volumes: # caches and prepared models; the log lies in the broker's folder
  orchestrator:
  critic:
  specialist:
  profiler:
  models:
  locks:
    name: arbor-locks # one for the host, whatever the project is called
