description: DeepGaitV2 with its published schedule for OU-MVLP.
gait:
  network: {backbone: deepgaitv2, neck: bnneck}
  sampling: {batch: 32x8, skip: 4}
  augmentation: {perspective: 0.2, mirror: 0.2, rotate: 0.2}
  losses: {cross_entropy: 1}
  schedule:
    {steps: 120000, optimiser: sgd, rate: 0.1, weight_decay: 0.0005, milestones: [60000, 80000, 100000]}
