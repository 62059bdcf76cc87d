# docker build --tag settee .
# docker run --env CB_PASSWORD --volume settee:/data --publish 8091-8095:8091-8095 --publish 11210:11210 settee

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked \
    && strip -o /usr/local/bin/settee target/release/settee \
    && python3 packaging/licences.py

FROM debian:bookworm-slim
# Certificates for clusters and object storage, zones for --tz, and curl for the health check.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --home-dir /data settee \
    && install --directory --owner 10001 --mode 0700 /data
COPY --from=build /usr/local/bin/settee /usr/local/bin/settee
COPY --from=build /source/LICENSE-* /usr/share/doc/settee/
LABEL org.opencontainers.image.title="Settee" org.opencontainers.image.licenses="MIT OR Apache-2.0"
USER 10001
WORKDIR /data
VOLUME /data
# Not the volume's root, which may have a lost+found.
ENV SETTEE_DATA=/data/store
EXPOSE 8091 8093 8094 8095 11210
HEALTHCHECK CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8091/health"]
ENTRYPOINT ["settee"]
# The image has no password. On this address the server does not start until CB_PASSWORD or
# SETTEE_PASSWORD_FILE gives it one.
CMD ["serve", "--listen", "0.0.0.0"]
