# @package _global_
# A Slurm job array. REST_REPRO_CACHE must be on a file system that every node shares.
defaults:
  - override /hydra/launcher: submitit_slurm

shards: 16

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      shard: range(${shards})
  launcher:
    cpus_per_task: 4
    mem_gb: 16
    timeout_min: 240
