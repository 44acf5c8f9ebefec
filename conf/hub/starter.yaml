# What rest-rank compares by default: the four that gave the most accuracy in docs/benchmark.md.
name: starter
models:
  - model: timm:mobilenetv3_small_100.lamb_in1k
    revision: 76b303ec28c466e9df37f4745dfb7aef20ab87ae
  - model: timm:resnet50.a1_in1k
    revision: 767268603ca0cb0bfe326fa87277f19c419566ef
  - model: hf:facebook/dinov2-small
    revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
  - model: hf:google/siglip-base-patch16-224
    revision: 7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed
