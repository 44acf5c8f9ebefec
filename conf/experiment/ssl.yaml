# @package _global_
# experiments/ssl.md
defaults:
  - override /hub: ssl
  - override /target: paper
  - override /source: mini_imagenet
  - override /metrics: ssl

experiment:
  name: ssl
  title: "Self-supervised ResNet-50s"
  tables: [agreement]
  figures: []
  references: [sfda_table7]
  fresh_cache: false

# As in the benchmark's code.
logarithm: false
