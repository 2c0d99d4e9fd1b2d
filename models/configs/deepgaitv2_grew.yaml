description: DeepGaitV2 with its published schedule for GREW.
gait:
  network: {backbone: deepgaitv2_deep, neck: bnneck}
  sampling: {batch: 32x4, skip: 4}
  augmentation: {perspective: 0.2, mirror: 0.2, rotate: 0.2}
  losses: {cross_entropy: 1}
  schedule:
    {steps: 180000, optimiser: sgd, rate: 0.1, weight_decay: 0.0005, milestones: [80000, 120000, 150000]}
