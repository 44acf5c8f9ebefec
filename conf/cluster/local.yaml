# @package _global_
# The Slurm route on this machine, to try a command before queueing it.
defaults:
  - override /hydra/launcher: submitit_local

shards: 2

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      shard: range(${shards})
  launcher:
    timeout_min: 240
