# docker build -t nodetide .                  or, with Slurm's client tools: --target slurm
#
# The run image's C library must be at least as new as the build image's. Both are Debian or a relative of it.
ARG BUILD_IMAGE=rust:1.95-slim-trixie
ARG RUN_IMAGE=debian:trixie-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin nodetide && strip -o /nodetide target/release/nodetide

# It keeps a shell, for the exec drivers' scripts and the embedded queue's jobs.
FROM ${RUN_IMAGE} AS base
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/nodetide nodetide \
    && install -d -m 700 -o nodetide -g nodetide /var/lib/nodetide
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /nodetide /usr/local/bin/
# It outranks a config's state_dir, so that the health check and other commands find the daemon without that config.
ENV NODETIDE__STATE_DIR=/var/lib/nodetide
WORKDIR /var/lib/nodetide
VOLUME /var/lib/nodetide
EXPOSE 8989
HEALTHCHECK --start-period=90s CMD ["nodetide", "health"]
ENTRYPOINT ["nodetide"]
CMD ["run"]

# Mount the cluster's /etc/slurm and the host's /run/munge.
FROM base AS slurm
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends slurm-client \
    && rm -rf /var/lib/apt/lists/* /etc/munge/munge.key
USER 10001:10001

FROM base
USER 10001:10001
