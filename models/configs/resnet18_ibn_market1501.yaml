# The shipped RGB branch. Run `gaitway prepare` on Market-1501 first: see docs/data.md.
description: A ResNet-18 RGB branch with IBN-a, trained for person re-identification on stills.

rgb:
  network:
    backbone: resnet18_ibn
    imagenet: true
    neck: bnneck
    embedding: neck
    distance: cosine
    restore: true
    frames: 8
    inference_mirroring: true
    inference_saturation: 0.6
  sampling: {batch: 16x4, frames: 1}
  augmentation: {color_jitter: 0.8, grayscale: 0.1, cutout: 1, affine: 1, mirror: 0.5}
  losses:
    triplet: 0
    cross_entropy: 0.5
    logit_scale: 14
    margin_softmax: 1
    joint_contrastive: 1
    sharpness: 20
    center: origin
  schedule:
    steps: 2520
    rate: 0.004
    muon_rate: 0.004
    muon_relative: true
    weight_decay: 0.05
    warmup: 100
    decay: 0.8
