# An image of the `rillway` binary. Compiling RocksDB takes most of the first build's time.
FROM rust:1.95-trixie AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --locked --release -p rillway --bin rillway && strip -o /rillway target/release/rillway

FROM debian:trixie-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libssl3t64 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/rillway rillway \
    && install -d -o rillway -g rillway /var/lib/rillway
COPY --from=build /rillway /usr/local/bin/rillway
USER 10001:10001
WORKDIR /var/lib/rillway
EXPOSE 7400 7401
ENTRYPOINT ["rillway"]
CMD ["--help"]
