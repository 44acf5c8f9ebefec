# @package _global_
# experiments/figure2.md
defaults:
  - override /hub: cnn_both
  - override /target: paper
  - override /source: mini_imagenet
  - override /metrics: rest

experiment:
  name: figure2
  title: "Figure 2: score against accuracy"
  tables: []
  figures: [score_accuracy]
  references: []
  fresh_cache: false

# The authors' records cover two targets with images, and all eleven without.
variants:
  - {label: "with images"}
  - {label: "zero-shot", alpha: 0.43, gamma: 0, named_for: [gamma]}
