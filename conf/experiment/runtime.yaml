# @package _global_
# experiments/runtime.md
defaults:
  - override /hub: cnn
  - override /target: cifar100
  - override /source: mini_imagenet
  - override /metrics: runtime

experiment:
  name: runtime
  title: "Figure 5b: run time"
  tables: [runtime]
  figures: []
  references: [rest_figure5b]
  fresh_cache: true

# As in the benchmark's code, which the printed LEEP and NLEEP rows rest on.
logarithm: false
