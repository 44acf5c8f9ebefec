# @package _global_
# experiments/outside.md
scores: published:torchgeo
hub:
  name: torchgeo
  note: >-
    Scores and linear-probe accuracy (micro-mAP on three targets) from github.com/torchgeo/torchgeo-bench.
    Not every model has every target.

experiment:
  name: torchgeo
  title: "k-NN and intrinsic dimension against linear probes on satellite images"
  tables: [summary, paired, leave_out, stability, agreement, regret]
  figures: []
  lower_is_better: [id_TwoNN_train, id_MLE_train]
