description: GaitBase with its published schedule for CASIA-B.
gait:
  network: {backbone: gaitbase, neck: bnneck}
  sampling: {batch: 8x16, ordered: false}
  augmentation: {rotate: 0.3, erase: 0.3}
  losses: {cross_entropy: 1}
  schedule:
    {steps: 60000, optimiser: sgd, rate: 0.1, weight_decay: 0.0005, milestones: [20000, 40000, 50000]}
