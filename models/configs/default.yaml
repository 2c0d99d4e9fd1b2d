description: >-
  The larger compact gait network with Deferred Concat, trained on restored occlusions, and a
  ResNet-18 RGB branch.
held_out: 10

detector:
  sampling: {batch: 8x2, frames: 3, ordered: false, synthetic_batches: 0.5, synthetic_people: 0.25}
  augmentation: {occlude: 1, soften: 0.3, mirror: 0.5}
  schedule: {steps: 800, rate: 0.004, weight_decay: 0.01, warmup: 20}

locator:
  sampling: {batch: 16x2, frames: 4, ordered: false, synthetic_batches: 0.5, synthetic_people: 0.25}
  augmentation:
    occlude: 0.75
    occlusions: [consistent, horizontal, horizontal, bottom, moving, jagged]
    amounts: [0.08, 0.55]
    soften: 0.4
    mirror: 0.5
  schedule: {steps: 2500, weight_decay: 0.02, warmup: 20}

gait:
  network:
    backbone: compact_large
    distance: cosine
    awareness: {module: deferred_concat, frames: 2}
    restore: true
    standardise: true
    foot_weight: 1.5
  sampling:
    batch: 8x4
    frames: 24
    favour: {cl: 2}
    shared_views: 0.4
    new_builds: 0.8
    synthetic_batches: 0.2
    synthetic_people: 0.5
  augmentation:
    occlude: 0.3
    occlusions: [corner, horizontal, vertical, vertical, vertical, moving]
    soften: 0.2
    slow_camera: 0.05
  losses: {triplet: 0, contrastive: 0.5, threshold: 0.1, sharpness: 6}
  schedule: {steps: 14000, muon_heads: true, weight_decay: 0.05, warmup: 30, decay: 0.7}

rgb:
  network: {backbone: resnet18, imagenet: true, distance: cosine, restore: true, frames: 8}
  # Half of each batch is subjects of the data that have color. With none, all of it is synthetic.
  sampling: {batch: 32x2, frames: 1, synthetic_batches: 1, synthetic_people: 0.5}
  augmentation: {relight: 0.95, mirror: 0.5}
  losses: {triplet: 0, contrastive: 1, sharpness: 8}
  schedule: {steps: 1200, muon_rate: 0.003, rate: 0.002, warmup: 20}
