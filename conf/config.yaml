# docs/configuration.md explains every key. A null leaves the choice to the hub.
defaults:
  - schema
  - _self_
  - hub: small
  - target: digits
  - source: photos
  - sampling: default
  - weighting: cnn
  - metrics: core
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

samples: null
labelled_samples: null
labelled_per_class: null
preprocess: null
shift: null
logarithm: true
seed: 0
repeats: 1

device: auto
precision: float32
download: true
strict: false
ground_truth: null
out: null

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: outputs/sweep-${now:%Y-%m-%d_%H-%M-%S-%f}
