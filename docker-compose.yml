# Fieldcast on Postgres. Settings come from a file named .env beside this one: see docs/deployment.md.
name: fieldcast

x-fieldcast: &fieldcast
  build: .
  env_file: .env
  environment:
    FIELDCAST_DATABASE_URL: postgresql://fieldcast@postgres/fieldcast
    PGPASSWORD: ${POSTGRES_PASSWORD:?Put a long random POSTGRES_PASSWORD in .env}
    FIELDCAST_BASE_URL: ${FIELDCAST_BASE_URL:-http://localhost:8000}
    # A proxy on this machine reaches the published port from Docker's own networks.
    FIELDCAST_TRUSTED_PROXIES: ${FIELDCAST_TRUSTED_PROXIES:-172.16.0.0/12,192.168.0.0/16}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

services:
  postgres:
    image: postgres:19
    restart: unless-stopped
    environment:
      POSTGRES_USER: fieldcast
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put a long random POSTGRES_PASSWORD in .env}
    shm_size: 256mb
    volumes:
      # Keep the volume's name: the image refuses an older version's data here, where a new volume would start empty.
      # CHANGELOG.md has the upgrade step.
      - database:/var/lib/postgresql
    healthcheck:
      # Over TCP, since the image's first start briefly serves only its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fieldcast]
      interval: 5s
      retries: 20

  migrate:
    <<: *fieldcast
    command: [migrate]
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *fieldcast
    command: [serve, --host, 0.0.0.0, --port, "8000", --no-worker]
    restart: unless-stopped
    ports:
      - 127.0.0.1:8000:8000
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 15s
      start_period: 60s

  worker:
    <<: *fieldcast
    command: [worker]
    # Niceness counts only within a container, so this is what puts pages before refits.
    cpu_shares: 64
    restart: unless-stopped
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      # A worker touches this file each time its heartbeat reaches the database.
      test: [CMD-SHELL, 'find "$$FIELDCAST_HOME/heartbeat" -mmin -1 | grep -q .']
      interval: 15s
      start_period: 60s

  mailpit:
    image: axllent/mailpit:v1.35
    profiles: [development]
    ports:
      - 127.0.0.1:8025:8025

volumes:
  database:
