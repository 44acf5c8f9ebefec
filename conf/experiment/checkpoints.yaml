# @package _global_
# experiments/checkpoints.md
defaults:
  - override /hub: cnn_both
  - override /target: cifar
  - override /source: mini_imagenet
  - override /metrics: rest

experiment:
  name: checkpoints
  title: "The paper's checkpoints, beside the authors' records"
  tables: [records]
  figures: []
