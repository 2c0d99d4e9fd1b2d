description: The occlusion paper's GaitGL with Deferred Concat.
gait:
  network:
    backbone: gaitgl_large
    neck: shared
    embedding: neck
    full_width: true
    awareness: {module: deferred_concat, position: after_head}
  sampling: {batch: 8x8}
  augmentation: {occlude: 1}
  losses: {cross_entropy: 1, logit_scale: 1}
  schedule:
    {steps: 250000, optimiser: adam, rate: 0.0001, milestones: [150000, 200000]}
