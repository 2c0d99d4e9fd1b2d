description: The occlusion paper's GaitPart with Deferred Concat.
gait:
  network:
    backbone: gaitpart_large
    full_width: true
    awareness: {module: deferred_concat, position: before_head}
  sampling: {batch: 8x8, skip: 10}
  augmentation: {occlude: 1}
  schedule:
    {steps: 250000, optimiser: adam, rate: 0.0001, milestones: [150000]}
