# @package _global_
# experiments/table3.md
defaults:
  - override /hub: vit
  - override /target: paper
  - override /source: mini_imagenet
  - override /metrics: table3
  - override /weighting: transformers

experiment:
  name: table3
  title: "Table 3: vision transformers"
  tables: [agreement, differences, runtime, paper]
  figures: []
  references: [rest_table3, sfda_table9]
  fresh_cache: false

# As in the benchmark's code, which the printed LEEP and NLEEP rows rest on.
logarithm: false
