FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin ebb && strip target/release/ebb

FROM debian:bookworm-slim
RUN groupadd --system --gid 999 ebb \
    && useradd --system --uid 999 --gid ebb --home-dir /data ebb \
    && install -d -o ebb -g ebb -m 750 /data /etc/ebb
COPY --from=build /source/target/release/ebb /usr/local/bin/ebb
COPY LICENSE /usr/share/doc/ebb/copyright
COPY packaging/docker.conf /etc/ebb/ebb.conf
# By number, so that Kubernetes can tell that it is not root.
USER 999:999
VOLUME /data
WORKDIR /data
EXPOSE 6379
ENTRYPOINT ["ebb", "/etc/ebb/ebb.conf"]
