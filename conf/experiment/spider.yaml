# @package _global_
# experiments/outside.md
scores: published:spider
second_ground_truth: published:sfda
hub:
  name: spider
  note: >-
    Scores and fine-tuned accuracies from github.com/zhangyikaii/Model-Spider (Zhang et al., NeurIPS 2023).

experiment:
  name: spider
  title: "Nine scores of ten CNNs against two independent fine-tunings"
  tables: [summary, paired, leave_out, stability, agreement, regret]
  figures: []
  focus: [other_ground_truth]
