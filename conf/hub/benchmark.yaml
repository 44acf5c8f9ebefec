# The ten models of our own benchmark: docs/benchmark.md.
name: benchmark
models:
  - model: timm:mobilenetv3_small_100.lamb_in1k
    revision: 76b303ec28c466e9df37f4745dfb7aef20ab87ae
  - model: timm:efficientnet_b0.ra_in1k
    revision: 1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a
  - model: timm:resnet18.a1_in1k
    revision: 491b427b45c94c7fb0e78b5474cc919aff584bbf
  - model: timm:resnet34.tv_in1k
    revision: 1b7b21cca82ff974d341713f777bf740c2db38c4
  - model: timm:resnet50.a1_in1k
    revision: 767268603ca0cb0bfe326fa87277f19c419566ef
  - model: timm:resnet50.tv_in1k
    revision: 78f3ecfdb38e06d9b8397f662e7ab8fee96026fa
  - model: timm:resnet50@hf:facebook/detr-resnet-50
    name: detr-resnet-50
    revision: 1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b
  - model: hf:facebook/dinov2-small
    revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
  - model: hf:google/vit-base-patch16-224
    revision: 3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3
  - model: hf:google/siglip-base-patch16-224
    revision: 7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed
