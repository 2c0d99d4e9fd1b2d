# Pass a compact_start run as --start-from.
description: Deferred Concat, on moving patches.
gait:
  network:
    backbone: compact
    distance: cosine
    awareness: {module: deferred_concat, frames: 2}
  sampling: {batch: 8x4, frames: 24, favour: {cl: 2}}
  augmentation: {occlude: 1, occlusions: [none, moving]}
  losses: {triplet: 0, contrastive: 1, sharpness: 6}
  schedule: {steps: 300, weight_decay: 0.05, warmup: 20}
