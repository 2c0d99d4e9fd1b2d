description: GaitGL with its published schedule for OU-MVLP.
gait:
  network: {backbone: gaitgl_large, neck: shared, embedding: neck}
  sampling: {batch: 32x8}
  losses: {cross_entropy: 1, logit_scale: 1}
  schedule:
    {steps: 210000, optimiser: adam, rate: 0.0001, milestones: [150000, 200000]}
