description: GaitPart with its published schedule for CASIA-B.
gait:
  network: {backbone: gaitpart}
  sampling: {batch: 8x16, skip: 10}
  schedule:
    {steps: 120000, optimiser: adam, rate: 0.0001, milestones: [100000]}
