# @package _global_
# experiments/low_shot.md
defaults:
  - override /hub: cnn
  - override /target: paper
  - override /source: mini_imagenet
  - override /metrics: low_shot

experiment:
  name: low_shot
  title: "Section 4.2.2: two images for each class"
  tables: [agreement]
  figures: []
  references: [rest_low_shot]
  fresh_cache: false

labelled_per_class: 2
