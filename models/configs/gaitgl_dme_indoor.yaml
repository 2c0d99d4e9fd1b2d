description: Dual-Modal Ensemble with GaitPattern, whose knee strip is in color.
gait:
  network: {backbone: gaitgl, knees: {colour: true}}
  sampling: {batch: 8x8}
  schedule:
    {steps: 80000, optimiser: adam, rate: 0.0001, weight_decay: 0.0005, milestones: [70000]}
rgb:
  network: {backbone: gaitgl}
  sampling: {batch: 8x8}
  schedule:
    {steps: 80000, optimiser: adam, rate: 0.0001, weight_decay: 0.0005, milestones: [70000]}
