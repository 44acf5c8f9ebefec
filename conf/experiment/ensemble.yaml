# @package _global_
# experiments/ensemble.md
defaults:
  - override /hub: cnn
  - override /target: paper
  - override /source: mini_imagenet
  - override /metrics: ensemble

experiment:
  name: ensemble
  title: "SFDA Table 10: choosing an ensemble"
  tables: [ensemble, ensemble_accuracy]
  figures: []
  references: [sfda_table10]
  fresh_cache: false

# As in the benchmark's code, which the printed LEEP and NLEEP rows rest on.
logarithm: false
