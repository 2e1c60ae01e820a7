# From the top of the checkout: docker build -f deploy/docker/Dockerfile -t tomte .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --locked --release && deploy/debian/build.sh target/release/tomte /package

FROM scratch AS package
COPY --from=build /package /

# The package brings what Tomte needs. Build on this image to add what your repositories' tests need.
FROM debian:bookworm-slim
RUN --mount=from=build,source=/package,target=/package \
    useradd --uid 10001 --user-group --home-dir /var/lib/tomte tomte \
    && apt-get update \
    && apt-get install --yes --no-install-recommends /package/*.deb curl git-lfs openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && sed -i 's/^listen = .*/listen = "0.0.0.0:8470"/' /etc/tomte/tomte.toml
USER 10001:10001
# Tomte finds tomte.toml here, and so does `docker exec … tomte status`.
WORKDIR /etc/tomte
VOLUME /var/lib/tomte
EXPOSE 8470
HEALTHCHECK CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8470/healthz"]
ENTRYPOINT ["tini", "--", "tomte"]
CMD ["run"]
