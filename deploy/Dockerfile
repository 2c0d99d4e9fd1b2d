# From the repository's root:
#   docker build -f deploy/Dockerfile -t gaitway .
#   docker build -f deploy/Dockerfile -t gaitway:cuda --target cuda .

FROM python:3.14-slim-trixie AS base
ENV PATH=/opt/gaitway/bin:$PATH \
    GAITWAY_MODELS_DIR=/opt/models

FROM base AS source
WORKDIR /src
COPY . .
RUN python -m venv /opt/gaitway

FROM source AS install-cpu
RUN --mount=type=cache,target=/root/.cache \
    pip install --constraint constraints.txt ".[server,postgres]"

# CUDA and cuDNN come as wheels, and the container runtime supplies the driver.
FROM source AS install-cuda
RUN --mount=type=cache,target=/root/.cache \
    pip install --constraint constraints.txt ".[gpu,postgres]"

FROM install-cpu AS models
RUN --mount=type=cache,target=/root/.cache \
    gaitway fetch-models

FROM base AS runtime
# A new volume takes the owner and mode of its mount point.
RUN useradd --uid 10001 --user-group --create-home gaitway \
    && install -d -o gaitway -g gaitway -m 700 /data /keys /replica \
    && install -d -o gaitway -g gaitway -m 755 /passwords/grafana /passwords/database
COPY --from=models /opt/models /opt/models
COPY deploy/*.py /opt/deploy/
ENV GAITWAY_DATA_DIR=/data \
    GAITWAY_HOST=0.0.0.0 \
    GAITWAY_TLS_SELF_SIGNED=true
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 50051
HEALTHCHECK --interval=30s --timeout=10s --start-period=120s CMD ["gaitway", "health"]
CMD ["gaitway", "serve"]

FROM runtime AS cuda
COPY --from=install-cuda /opt/gaitway /opt/gaitway
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=install-cpu /opt/gaitway /opt/gaitway
