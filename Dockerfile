# Both images must be of one Debian release, since the binary links to its C library.
ARG BUILD_IMAGE=rust:1.95-slim-trixie
ARG RUN_IMAGE=debian:trixie-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin nodetide && strip target/release/nodetide

# It keeps a shell, for the exec drivers' scripts and the embedded queue's jobs.
FROM ${RUN_IMAGE}
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/nodetide nodetide \
    && install -d -m 700 -o nodetide -g nodetide /var/lib/nodetide
COPY --from=build /src/target/release/nodetide /usr/local/bin/nodetide
USER 10001:10001
# With no config, state goes to /var/lib/nodetide. A config should name it as its state_dir.
ENV XDG_STATE_HOME=/var/lib
WORKDIR /var/lib/nodetide
VOLUME /var/lib/nodetide
EXPOSE 8989
ENTRYPOINT ["nodetide"]
CMD ["run"]
