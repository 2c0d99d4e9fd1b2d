description: The occlusion paper's GaitBase with Deferred Concat.
gait:
  network:
    backbone: gaitbase
    neck: bnneck
    full_width: true
    awareness: {module: deferred_concat, position: after_head}
  sampling: {batch: 32x4, ordered: false}
  augmentation: {occlude: 1}
  losses: {cross_entropy: 1}
  schedule:
    {steps: 180000, optimiser: sgd, rate: 0.1, weight_decay: 0.0005, milestones: [80000, 120000, 150000]}
