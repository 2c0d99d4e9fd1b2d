description: Pretraining on unoccluded bodies, from which the compact ablations start.
gait:
  network:
    backbone: compact
    distance: cosine
  sampling: {batch: 8x4, frames: 24, favour: {cl: 2}}
  losses: {triplet: 0, contrastive: 1, sharpness: 6}
  schedule: {steps: 1000, weight_decay: 0.05, warmup: 20, decay: 0.5}
