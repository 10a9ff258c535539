# MR2's propagation models and MVAE, cut down so that an epoch of a few hundred trees takes about a second on one core.
# They need no build. For the published sizes, leave this file out.
data: {max_replies: 150}
detector:
  tree_rvnn: {width: 48}
  tree_transformer: {width: 24}
  glan: {width: 48}
  ebgcn: {width: 32}
  mfan: {width: 32, attack_steps: 1}
train: {learning_rate: 4.0e-4, epochs: 15, patience: 5}
tune:
  space: {train: {learning_rate: [2.0e-4, 4.0e-4]}}
evaluate:
  conditions: [configured]
  seeds: [0, 1, 2, 3, 4]
