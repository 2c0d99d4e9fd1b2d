description: GaitSet with its published schedule for OU-MVLP.
gait:
  network: {backbone: gaitset_large}
  sampling: {batch: 32x16, ordered: false}
  schedule:
    {steps: 250000, optimiser: adam, rate: 0.0001, milestones: [150000]}
