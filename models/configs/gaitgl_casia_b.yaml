description: GaitGL with its published schedule for CASIA-B.
gait:
  network: {backbone: gaitgl, neck: shared, embedding: neck}
  sampling: {batch: 8x8}
  losses: {cross_entropy: 1, logit_scale: 1, smoothing: 0}
  schedule:
    {steps: 80000, optimiser: adam, rate: 0.0001, weight_decay: 0.0005, milestones: [70000]}
