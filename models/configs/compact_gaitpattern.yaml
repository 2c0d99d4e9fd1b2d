# Pass a compact_start run as --start-from.
description: Baseline-1 with GaitPattern's knee branch, on masks.
gait:
  network:
    backbone: compact
    distance: cosine
    knees: {}
    imagenet: true
  sampling: {batch: 8x4, frames: 24, favour: {cl: 2}}
  losses: {triplet: 0, contrastive: 1, sharpness: 6}
  schedule: {steps: 300, weight_decay: 0.05, warmup: 20}
