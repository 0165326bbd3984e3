# UNTESTED: this image has never been built or run. docs/guides/install.md has the commands.

FROM rust:1.95-bookworm AS build
# Such as "kafka".
ARG FEATURES=""
WORKDIR /src
COPY . .
RUN cargo install --locked --profile dist --path . --features "$FEATURES" --root /out

FROM debian:bookworm-slim
# Authorities for TLS, OpenSSL for Kafka's client, and time zones for opening hours and carriers' cut-offs.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin hexrank \
    && install -d -o hexrank -m 700 /var/lib/hexrank
COPY --from=build /out/bin/hexrank /usr/local/bin/hexrank
COPY examples/hexrank.toml examples/orders.toml /etc/hexrank/

USER 10001
WORKDIR /var/lib/hexrank
VOLUME /var/lib/hexrank
EXPOSE 7440 7441 7442
ENTRYPOINT ["hexrank"]
# It refuses to start until a config file with a token is mounted over this one.
CMD ["serve", "--config", "/etc/hexrank/hexrank.toml", "--listen", "0.0.0.0:7440", "--http", "0.0.0.0:7441"]
