# @package _global_
# experiments/figure5a.md
defaults:
  - override /hub: cnn_both
  - override /target: paper
  - override /source: mini_imagenet
  - override /metrics: rest

experiment:
  name: figure5a
  title: "Figure 5a: alpha and gamma together"
  tables: []
  figures: [weight_grid]
  references: []
  fresh_cache: false
