# Fine-tunes a default.yaml run on all subjects. Pass that holdout run to export as --twin.
description: >-
  The larger compact gait network with Deferred Concat, trained on restored occlusions, and a
  ResNet-18 RGB branch.
seed: 1

gait:
  network:
    backbone: compact_large
    distance: cosine
    awareness: {module: deferred_concat, frames: 2}
    restore: true
    standardise: true
    foot_weight: 1.5
  sampling:
    batch: 16x4
    frames: 24
    favour: {cl: 1.5}
    shared_views: 0.4
    new_builds: 0.8
    synthetic_batches: 0.3
    synthetic_people: 0.25
  augmentation:
    occlude: 0.3
    occlusions: [corner, horizontal, vertical, vertical, vertical, moving]
    soften: 0.25
    slow_camera: 0.05
  losses: {triplet: 0, contrastive: 0.5, threshold: 0.1, sharpness: 6.5}
  schedule:
    steps: 5500
    rate: 0.002
    muon_rate: 0.014
    muon_heads: true
    weight_decay: 0.05
    warmup: 10
    decay: 0.6
