"""The checkpoints of torchvision that timm republishes on Hugging Face, with the same tensors and keys."""

# timm's config of each ResNet and of InceptionV3 names torchvision's own file. Its DenseNets have only the
# tag `tv_in1k` to say so, and the ReST authors' stable ranks to confirm it.
TIMM_COPIES = {
    "resnet34.IMAGENET1K_V1": "resnet34.tv_in1k",
    "resnet50.IMAGENET1K_V1": "resnet50.tv_in1k",
    "resnet101.IMAGENET1K_V1": "resnet101.tv_in1k",
    "resnet152.IMAGENET1K_V1": "resnet152.tv_in1k",
    "resnet50.IMAGENET1K_V2": "resnet50.tv2_in1k",
    "resnet101.IMAGENET1K_V2": "resnet101.tv2_in1k",
    "resnet152.IMAGENET1K_V2": "resnet152.tv2_in1k",
    "densenet121.IMAGENET1K_V1": "densenet121.tv_in1k",
    "densenet169.IMAGENET1K_V1": "densenet169.tv_in1k",
    "densenet201.IMAGENET1K_V1": "densenet201.tv_in1k",
    "inception_v3.IMAGENET1K_V1": "inception_v3.tv_in1k",
}
