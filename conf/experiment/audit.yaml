# @package _global_
# experiments/audit.md
defaults:
  - override /hub: published
  - override /target: paper
  - override /source: mini_imagenet
  - override /metrics: rest

experiment:
  name: audit
  title: "Audit: does a metric pick the right model?"
  tables: [summary, paired, tuning, leave_out, leave_out_rest, stability, agreement, regret]
  figures: []
  references: []
  fresh_cache: false

# The authors' records cover two targets with images, and all eleven without.
variants:
  - {label: "with images"}
  - {label: "zero-shot", alpha: 0.43, gamma: 0, named_for: [gamma]}
