# @package _global_
# experiments/sample_size.md
defaults:
  - override /hub: cnn_both
  - override /target: ablation
  - override /source: mini_imagenet
  - override /metrics: rest

experiment:
  name: sample_size
  title: "Section 4.3.1: the number of images"
  tables: [agreement]
  figures: []
  references: [rest_sample_size]
  fresh_cache: false

# The paper tunes alpha and gamma anew for each k.
variants:
  - {label: "k = 0", k: 0, alpha: 0.43, gamma: 0, named_for: [k]}
  - {label: "k = 1", k: 1, alpha: 0.95, gamma: 0.56, named_for: [k]}
  - {label: "k = 2", k: 2, alpha: 0.54, gamma: 0.20, named_for: [k]}
  - {label: "k = 5", k: 5, alpha: 0.64, gamma: 0.41, named_for: [k]}
