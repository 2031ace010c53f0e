# One image for the broker and every service. A profiler's is built on its engine's: --build-arg BASE=IMAGE.
# BASE is any Debian or Ubuntu image. Arbor brings its own Python, under /opt/arbor and off PATH, and sets no
# variable that Python reads, so the engine runs with exactly the packages that it came with.
ARG BASE=debian:bookworm-slim

FROM nats:2.11-alpine AS nats

FROM python:3.11-slim AS installer
RUN pip install --no-cache-dir uv

FROM ${BASE}
USER root
# git applies patches, and bubblewrap confines them.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git \
    && rm -rf /var/lib/apt/lists/*
COPY --from=nats /usr/local/bin/nats-server /usr/local/bin/nats-server
RUN --mount=from=installer,source=/usr/local/bin/uv,target=/opt/uv --mount=target=/opt/source \
    export UV_PYTHON_INSTALL_DIR=/opt/arbor/python UV_NO_CACHE=1 UV_NO_CONFIG=1 \
    && unset UV_SYSTEM_PYTHON UV_CONSTRAINT UV_OVERRIDE \
    && /opt/uv venv --managed-python --python 3.11 /opt/arbor/venv \
    && /opt/uv pip install --python /opt/arbor/venv --compile-bytecode \
        --constraint /opt/source/constraints.txt /opt/source

# Volumes take these modes, so the container can run as whichever user owns its credentials.
RUN install --directory --mode 1777 /var/lib/arbor /var/lib/arbor-locks
ENV HOME=/var/lib/arbor USER=arbor ARBOR_HOME=/var/lib/arbor/home ARBOR_LOCKS=/var/lib/arbor-locks
USER 10001:10001

# The engine's own check would ask for a server that runs only during trials.
HEALTHCHECK NONE
# -I: the engine's PYTHONPATH is not for Arbor.
ENTRYPOINT ["/opt/arbor/venv/bin/python", "-I", "-m", "arbor_cli"]
CMD ["--help"]
