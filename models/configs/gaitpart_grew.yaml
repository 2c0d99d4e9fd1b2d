description: GaitPart with its published schedule for GREW.
gait:
  network: {backbone: gaitpart_large}
  sampling: {batch: 32x4, skip: 10}
  schedule:
    {steps: 250000, optimiser: adam, rate: 0.0001, milestones: [150000]}
