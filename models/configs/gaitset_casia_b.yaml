description: GaitSet with its published schedule for CASIA-B.
gait:
  network: {backbone: gaitset}
  sampling: {batch: 8x16, ordered: false}
  schedule:
    {steps: 40000, optimiser: sgd, rate: 0.1, weight_decay: 0.0005, milestones: [10000, 20000, 30000]}
