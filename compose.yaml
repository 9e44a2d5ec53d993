# Two replicas on one PostgreSQL, on the host's loopback, for deploy/nginx.conf to front. See docs/team.md.

x-gateway: &gateway
  build: .
  restart: unless-stopped
  stop_grace_period: 135s # a little more than limits.shutdown_seconds
  environment:
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
  volumes:
    - settings:/data # config.toml and env
  depends_on:
    database:
      condition: service_healthy

services:
  gateway:
    <<: *gateway
    ports: ["127.0.0.1:8329:8329"]

  second-gateway:
    <<: *gateway
    ports: ["127.0.0.1:8330:8329"]

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: toolbridge
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "toolbridge"]
      interval: 2s
      retries: 30

volumes:
  settings:
  database:
