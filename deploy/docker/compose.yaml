# A server with no login, the stream ORDERS, and a worker that drains it into files on a volume.
name: nats-sink

services:
  nats:
    image: nats:2.11-alpine
    command: [--jetstream, --store_dir, /data, --http_port, "8222"]
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["stream:/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      retries: 30

  create-stream:
    image: natsio/nats-box:0.18.0
    command: [nats, --server, "nats://nats:4222", stream, add, ORDERS, --subjects, "orders.>", --defaults]
    depends_on:
      nats: {condition: service_healthy}

  sink:
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
    depends_on:
      create-stream: {condition: service_completed_successfully}
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - ./config.json:/etc/nats-sink/config.json:ro
      - records:/var/lib/nats-sink
    restart: unless-stopped
    # Longer than nats.drain_timeout_seconds.
    stop_grace_period: 45s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  records:
  stream:
