# From the repository's root:  docker build -f deploy/Dockerfile -t offshoot .
# To pack a binary that is already built, run image-files.sh and add `--build-context files=FOLDER`.

FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --profile production --locked --package offshoot \
 && deploy/image-files.sh target/production/offshoot /image

FROM scratch AS files
COPY --from=build /image /

FROM scratch
LABEL org.opencontainers.image.title="Offshoot" \
      org.opencontainers.image.description="Runs Kubernetes operators that are one pure function, compiled to WebAssembly" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=files / /
# A number, so that the kubelet can verify `runAsNonRoot`.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/bin/offshoot"]
