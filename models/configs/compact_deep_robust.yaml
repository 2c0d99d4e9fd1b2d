# A candidate to replace the gait stage of default.yaml. It is sized for a GPU, and has been run for
# a few steps only: its accuracy is not known.
description: >-
  The deep compact gait network with Deferred Concat, trained on other cameras, segmenters and
  site-wide defects, with cosines about a fixed center.
held_out: 20

gait:
  network:
    backbone: compact_deep
    distance: cosine
    awareness: {module: deferred_concat, frames: 2}
    restore: true
    standardise: true
    foot_weight: 1.5
  sampling:
    batch: 32x4
    frames: 24
    favour: {cl: 2}
    shared_views: 0.4
    new_builds: 0.8
    synthetic_batches: 1
    synthetic_people: 0.25
    synthetic_subjects: 2000
  augmentation:
    occlude: 0.3
    occlusions: [corner, horizontal, horizontal, vertical, vertical, vertical, moving]
    soften: 0.4
    slow_camera: 0.2
    viewpoint: 0.4
    clothing: 0.15
    gesture: 0.1
    holes: 0.08
    site_defect: 0.5
    speed_deviation: 0.04
  losses: {triplet: 0, contrastive: 0.5, threshold: 0.1, sharpness: 6, center: origin}
  schedule: {steps: 20000, muon_heads: true, weight_decay: 0.05, warmup: 30, decay: 0.7}
