# The ten transformers of SFDA's Table 8. Its "ViT-T/S/B" are DeiT, and its PVTs are version 1.
name: vit
ground_truth: true
preprocess: crop
shift: absolute
samples: null
path: null
note: null
models:
  - name: deit_tiny
    label: ViT-T
    model: timm:deit_tiny_patch16_224.fb_in1k
  - name: deit_small
    label: ViT-S
    model: timm:deit_small_patch16_224.fb_in1k
  - name: deit_base
    label: ViT-B
    model: timm:deit_base_patch16_224.fb_in1k
  - name: pvtv2_b2
    label: PVTv2-B2
    model: timm:pvt_v2_b2.in1k
  - name: pvt_tiny
    label: PVT-T
    model: hf:Zetatech/pvt-tiny-224
  - name: pvt_small
    label: PVT-S
    model: hf:Zetatech/pvt-small-224
  - name: pvt_medium
    label: PVT-M
    model: hf:Zetatech/pvt-medium-224
  - name: swin_t
    label: Swin-T
    model: timm:swin_tiny_patch4_window7_224.ms_in1k
  - name: mocov3_small
    label: MoCov3-S
    model: timm:vit_small_patch16_224
    url: https://dl.fbaipublicfiles.com/moco-v3/vit-s-300ep/vit-s-300ep.pth.tar
    prefix: module.base_encoder.
    arguments: {num_heads: 12}  # with timm's 6 the tensors still fit, but the outputs are wrong
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    classifier_layer: none
  - name: dino_small
    label: DINO-S
    model: timm:vit_small_patch16_224.dino
