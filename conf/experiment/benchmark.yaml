# @package _global_
# docs/benchmark.md
defaults:
  - override /hub: benchmark
  - override /target: folders
  - override /source: folder
  - override /metrics: all
  - override /truth: probe

experiment:
  name: benchmark
  title: "Our own benchmark"
  tables: [summary, paired, tuning, leave_out, leave_out_rest, stability, agreement, regret]
  figures: [score_accuracy, weight_curves, rank_difference, weight_grid]

repeats: 5
variants:
  - {label: "2 labels a class", k: 2, labelled_per_class: 2, named_for: [labelled_per_class]}
  - {label: "all labels", samples: 200, named_for: [labelled_per_class]}
