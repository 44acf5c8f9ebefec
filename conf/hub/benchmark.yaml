# The five models of our own benchmark: docs/benchmark.md.
name: benchmark
include: [small]
models:
  - model: timm:resnet50@hf:facebook/detr-resnet-50
    name: detr-resnet-50
    revision: 1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b
