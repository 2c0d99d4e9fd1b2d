# Runs the models on an NVIDIA GPU. The host needs the NVIDIA Container Toolkit.
services:
  gaitway:
    build:
      target: cuda
    environment:
      GAITWAY_DEVICE: cuda # as --device cuda: startup fails if the GPU is unusable
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
