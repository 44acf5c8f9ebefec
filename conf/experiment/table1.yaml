# @package _global_
# experiments/table1.md
defaults:
  - override /hub: cnn_both
  - override /target: paper
  - override /source: mini_imagenet
  - override /metrics: table1

experiment:
  name: table1
  title: "Table 1: supervised CNNs"
  tables: [agreement, differences, paper]
  figures: []
  references: [rest_table1, sfda_supervised_cnn]
  fresh_cache: false

# As in the benchmark's code, which the printed LEEP and NLEEP rows rest on.
logarithm: false
# The two CIFARs and Food would hold 22 of the 29 GB of features.
keep_features: 20_000
