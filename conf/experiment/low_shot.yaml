# @package _global_
# experiments/low_shot.md
defaults:
  - override /hub: cnn
  - override /target: paper
  - override /source: mini_imagenet

experiment:
  name: low_shot
  title: "Section 4.2.2: two images for each class"
  tables: [agreement]
  figures: []
  references: [rest_low_shot]
  fresh_cache: false

metrics:
  names: [etran, lead, rest]
labelled_per_class: 2
