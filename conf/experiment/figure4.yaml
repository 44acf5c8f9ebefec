# @package _global_
# experiments/figure4.md
defaults:
  - override /hub: cnn_both
  - override /target: paper
  - override /source: mini_imagenet
  - override /metrics: rest

experiment:
  name: figure4
  title: "Figure 4: where ReST misplaces a model"
  tables: []
  figures: [rank_difference]
  references: []
  fresh_cache: false

# The authors' records cover two targets with images, and all eleven without.
variants:
  - {label: "with images"}
  - {label: "zero-shot", alpha: 0.43, gamma: 0, named_for: [gamma]}
