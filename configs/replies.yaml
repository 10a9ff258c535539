# MR2's propagation models, cut down so that an epoch of a few hundred trees takes a few seconds on one core.
# They need no build. For the published sizes, leave this file out.
data: {max_replies: 100}
detector:
  tree_rvnn: {width: 48}
  tree_transformer: {width: 16, heads: 1}
  glan: {width: 32}
  ebgcn: {width: 32}
  mfan: {width: 32, attack_steps: 1}
train: {learning_rate: 4.0e-4, epochs: 10, patience: 4}
tune:
  space: {train: {learning_rate: [2.0e-4, 4.0e-4]}}
evaluate:
  conditions: [configured]
  seeds: [0, 1, 2, 3, 4]
