# Pass a compact_start run as --start-from.
description: 3D Conv with Deferred Concat, on consistent occlusions.
gait:
  network:
    backbone: compact
    distance: cosine
    awareness: {module: conv3d_and_deferred_concat}
  sampling: {batch: 8x4, frames: 24, favour: {cl: 2}}
  augmentation: {occlude: 1}
  losses: {triplet: 0, contrastive: 1, sharpness: 6}
  schedule: {steps: 300, weight_decay: 0.05, warmup: 20}
