description: Guided Add, on consistent occlusions.
gait:
  network:
    backbone: compact
    neck: bnneck
    distance: cosine
    awareness: {module: guided_add}
  sampling: {batch: 8x4, frames: 24, favour: {cl: 2}}
  augmentation: {occlude: 1}
  losses: {triplet: 0, contrastive: 0.5, cross_entropy: 0.1}
  schedule: {steps: 1500, weight_decay: 0.05, warmup: 30}
