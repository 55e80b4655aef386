# From the project's root:  docker build -f deploy/docker/Dockerfile -t nats-sink .
# Both images are Debian 12, so that the executables find the C library that they were built for.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package nats-sink --bins && mkdir /state

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/nats-sink /source/target/release/nats-sink-metrics \
    /source/target/release/nats-sink-observe /usr/local/bin/
# A new volume takes its owner from this folder.
COPY --from=build --chown=65532:65532 /state /var/lib/nats-sink
WORKDIR /var/lib/nats-sink
# A number, because Kubernetes cannot check a name against runAsNonRoot.
USER 65532:65532
EXPOSE 9464
ENTRYPOINT ["/usr/local/bin/nats-sink"]
CMD ["run", "/etc/nats-sink/config.json", "--listen", ":9464"]
