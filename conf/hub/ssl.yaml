# The twelve self-supervised ResNet-50s of SFDA's Table 7. `model` gives the architecture and its geometry only.
# Addresses and prefixes are those of github.com/linusericsson/ssl-transfer.
# Three need converting: put <name>.pth in a folder and set hub.path to it.
name: ssl
ground_truth: true
preprocess: crop
shift: absolute
samples: null
path: null
note: >-
  SFDA does not name these checkpoints; they are those of ssl-transfer, whose model names and loaders it shares.
models:
  - name: byol
    label: BYOL
    model: torchvision:resnet50.IMAGENET1K_V1
    by_hand: it is published for JAX; github.com/linusericsson/ssl-transfer says how to convert it.
    classifier_layer: none
  - name: deepcluster-v2
    label: Deepclusterv2
    model: torchvision:resnet50.IMAGENET1K_V1
    url: https://dl.fbaipublicfiles.com/deepcluster/deepclusterv2_800ep_pretrain.pth.tar
    prefix: module.
    classifier_layer: none
  - name: infomin
    label: Infomin
    model: torchvision:resnet50.IMAGENET1K_V1
    url: https://www.dropbox.com/sh/87d24jqsl6ra7t2/AAAzMTynP3Qc8mIE4XWkgILUa/InfoMin_800.pth?dl=1
    prefix: module.encoder.
    classifier_layer: none
  - name: insdis
    label: InsDis
    model: torchvision:resnet50.IMAGENET1K_V1
    url: https://www.dropbox.com/sh/87d24jqsl6ra7t2/AACcsSIt1_Njv7GsmsuzZ6Sta/InsDis.pth?dl=1
    prefix: module.encoder.
    classifier_layer: none
  - name: moco-v1
    label: MoCov1
    model: torchvision:resnet50.IMAGENET1K_V1
    url: https://dl.fbaipublicfiles.com/moco/moco_checkpoints/moco_v1_200ep/moco_v1_200ep_pretrain.pth.tar
    prefix: module.encoder_q.
    classifier_layer: none
  - name: moco-v2
    label: MoCov2
    model: torchvision:resnet50.IMAGENET1K_V1
    url: https://dl.fbaipublicfiles.com/moco/moco_checkpoints/moco_v2_800ep/moco_v2_800ep_pretrain.pth.tar
    prefix: module.encoder_q.
    classifier_layer: none
  - name: pcl-v1
    label: PCLv1
    model: torchvision:resnet50.IMAGENET1K_V1
    url: https://storage.googleapis.com/sfr-pcl-data-research/PCL_checkpoint/PCL_v1_epoch200.pth.tar
    prefix: module.encoder_q.
    classifier_layer: none
  - name: pcl-v2
    label: PCLv2
    model: torchvision:resnet50.IMAGENET1K_V1
    url: https://storage.googleapis.com/sfr-pcl-data-research/PCL_checkpoint/PCL_v2_epoch200.pth.tar
    prefix: module.encoder_q.
    classifier_layer: none
  - name: sela-v2
    label: Sela-v2
    model: torchvision:resnet50.IMAGENET1K_V1
    url: https://dl.fbaipublicfiles.com/deepcluster/selav2_400ep_pretrain.pth.tar
    prefix: module.
    classifier_layer: none
  - name: simclr-v1
    label: SimCLRv1
    model: torchvision:resnet50.IMAGENET1K_V1
    by_hand: it is published for TensorFlow; github.com/linusericsson/ssl-transfer says how to convert it.
    mean: 0  # SimCLR takes plain pixels in 0..1
    std: 1
    classifier_layer: none
  - name: simclr-v2
    label: SimCLRv2
    model: torchvision:resnet50.IMAGENET1K_V1
    by_hand: it is published for TensorFlow; github.com/linusericsson/ssl-transfer says how to convert it.
    mean: 0  # SimCLR takes plain pixels in 0..1
    std: 1
    classifier_layer: none
  - name: swav
    label: SWAV
    model: torchvision:resnet50.IMAGENET1K_V1
    url: https://dl.fbaipublicfiles.com/deepcluster/swav_800ep_pretrain.pth.tar
    prefix: module.
    classifier_layer: none
