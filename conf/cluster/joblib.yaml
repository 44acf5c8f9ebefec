# @package _global_
# Several processes on this machine.
defaults:
  - override /hydra/launcher: joblib

shards: 2

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      shard: range(${shards})
  launcher:
    n_jobs: ${shards}
