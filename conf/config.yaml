# The keys and their defaults are those of `Config` in rest_repro/grid/_config.py. docs/configuration.md explains them.
defaults:
  - schema
  - _self_
  - hub: small
  - target: digits
  - source: photos
  - sampling: default
  - weighting: cnn
  - metrics: default
  - truth: none
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  output_subdir: null
  # Left empty, a run's folder is `out` or a new outputs/NAME-TIME, and a sweep's is a new outputs/sweep-TIME.
  run:
    dir: ""
  sweep:
    dir: ""
  callbacks:
    rest_repro:
      _target_: rest_repro.__main__._Hooks
  job:
    name: rest_repro
  help:
    header: |
      Rank a hub of pretrained models on target data sets, or reproduce a table of the ReST paper.

        python -m rest_repro +experiment=table1
        python -m rest_repro +experiment=table1 save_embeddings=DIR
        python -m rest_repro +experiment=table1 embeddings=DIR 'metrics.names=[rest,mine.py:score]'
        python -m rest_repro hub=small target=folder target.path=DIR out=DIR
        python -m rest_repro -m hub=small target=digits alpha=0.3,0.5,0.7 gamma=0.1,0.2
