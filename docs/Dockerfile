# Untested: this recipe has not been run through a container engine. From the repository's root:
#   docker build -f docs/Dockerfile -t rusquitto .

FROM rust:1-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY commands commands
RUN cargo build --release --locked

FROM debian:bookworm-slim
COPY --from=build /src/target/release/rusquitto /usr/local/bin/
# The roots that bridges, webhooks and jwks_url trust by default.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
RUN useradd --system --uid 1883 rusquitto && install -d -o rusquitto /var/lib/rusquitto
USER rusquitto
WORKDIR /var/lib/rusquitto
VOLUME /var/lib/rusquitto
# Loopback inside a container is out of everyone's reach. Choose who gets in with `docker run -p`.
ENV RUSQUITTO__SERVER__BIND=0.0.0.0 RUSQUITTO__HTTP__BIND=0.0.0.0 RUSQUITTO__PERSISTENCE__DIR=/var/lib/rusquitto/data
EXPOSE 1883 1884
HEALTHCHECK CMD ["rusquitto", "ctl", "status"]
ENTRYPOINT ["rusquitto"]
CMD ["serve"]
