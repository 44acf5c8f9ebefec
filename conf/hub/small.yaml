# Four models that suit a laptop, each pinned to a commit.
name: small
ground_truth: false
preprocess: native
shift: absolute
samples: null
path: null
note: null
models:
  - model: timm:resnet18.a1_in1k
    revision: 491b427b45c94c7fb0e78b5474cc919aff584bbf
  - model: timm:resnet50.a1_in1k
    revision: 767268603ca0cb0bfe326fa87277f19c419566ef
  - model: hf:google/vit-base-patch16-224
    revision: 3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3
  - model: hf:facebook/dinov2-small
    revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
