# The eleven supervised CNNs of SFDA's Table 6, with the V1 weights that were fine-tuned for it.
# Its "MNet-A1" is torchvision's MNASNet, which is the B1 variant.
name: cnn
ground_truth: true
preprocess: crop
shift: absolute
samples: null
path: null
note: null
models:
  - name: resnet34
    label: ResNet-34
    model: torchvision:resnet34.IMAGENET1K_V1
  - name: resnet50
    label: ResNet-50
    model: torchvision:resnet50.IMAGENET1K_V1
  - name: resnet101
    label: ResNet-101
    model: torchvision:resnet101.IMAGENET1K_V1
  - name: resnet152
    label: ResNet-152
    model: torchvision:resnet152.IMAGENET1K_V1
  - name: densenet121
    label: DenseNet-121
    model: torchvision:densenet121.IMAGENET1K_V1
  - name: densenet169
    label: DenseNet-169
    model: torchvision:densenet169.IMAGENET1K_V1
  - name: densenet201
    label: DenseNet-201
    model: torchvision:densenet201.IMAGENET1K_V1
  - name: mnasnet1_0
    label: MNet-A1
    model: torchvision:mnasnet1_0.IMAGENET1K_V1
  - name: mobilenet_v2
    label: MobileNetV2
    model: torchvision:mobilenet_v2.IMAGENET1K_V1
  - name: googlenet
    label: GoogLeNet
    model: torchvision:googlenet.IMAGENET1K_V1
  - name: inception_v3
    label: InceptionV3
    model: torchvision:inception_v3.IMAGENET1K_V1
