description: GaitBase with its published schedule for OU-MVLP.
gait:
  network: {backbone: gaitbase, neck: bnneck}
  sampling: {batch: 32x8, ordered: false}
  losses: {cross_entropy: 1}
  schedule:
    {steps: 120000, optimiser: sgd, rate: 0.1, weight_decay: 0.0005, milestones: [60000, 80000, 100000]}
