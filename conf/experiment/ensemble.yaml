# @package _global_
# experiments/ensemble.md
defaults:
  - override /hub: cnn
  - override /target: paper
  - override /source: mini_imagenet

experiment:
  name: ensemble
  title: "SFDA Table 10: choosing an ensemble"
  tables: [ensemble, ensemble_accuracy]
  figures: []
  references: [sfda_table10]
  fresh_cache: false

metrics:
  names: [logme, nleep, sfda, sfda_com]
# As in the benchmark's code, which the printed LEEP and NLEEP rows rest on.
logarithm: false
