# @package _global_
# experiments/table2.md
defaults:
  - override /hub: cnn_both
  - override /target: paper
  - override /source: mini_imagenet
  - override /metrics: rest
  - override /weighting: zero_shot

experiment:
  name: table2
  title: "Table 2: ReST from the weights alone"
  tables: [agreement, differences]
  figures: []
  references: [rest_table2]
  fresh_cache: false

variants:
  - {label: "alpha = 0.51", alpha: 0.51, gamma: 0, named_for: [alpha]}
  - {label: "alpha = 0.43", alpha: 0.43, gamma: 0, named_for: [alpha]}
