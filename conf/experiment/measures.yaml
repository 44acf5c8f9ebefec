# @package _global_
# experiments/measures.md
defaults:
  - override /hub: cnn
  - override /target: cifar
  - override /source: mini_imagenet
  - override /metrics: measures

experiment:
  name: measures
  title: "SFDA Table 11: six measures of agreement"
  tables: [measures]
  figures: []
  references: [sfda_table11]
  fresh_cache: false

# As in the benchmark's code, which the printed LEEP and NLEEP rows rest on.
logarithm: false
