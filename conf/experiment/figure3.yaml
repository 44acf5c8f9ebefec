# @package _global_
# experiments/figure3.md
defaults:
  - override /hub: cnn_both
  - override /target: paper
  - override /source: mini_imagenet
  - override /metrics: rest

experiment:
  name: figure3
  title: "Figure 3: alpha and gamma, one at a time"
  tables: []
  figures: [weight_curves]
  references: []
  fresh_cache: false

# The authors' records cover two targets with images, and all eleven without.
variants:
  - {label: "with images"}
  - {label: "zero-shot", alpha: 0.43, gamma: 0, named_for: [gamma]}
