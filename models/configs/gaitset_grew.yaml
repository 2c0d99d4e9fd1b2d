description: GaitSet with its published schedule for GREW.
gait:
  network: {backbone: gaitset_large}
  sampling: {batch: 32x4, ordered: false}
  schedule:
    {steps: 250000, optimiser: adam, rate: 0.0001, milestones: [150000]}
