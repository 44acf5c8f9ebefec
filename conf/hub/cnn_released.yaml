# The ten CNNs and the protocol of the ReST authors' released code.
name: cnn_released
ground_truth: true
preprocess: squash
shift: signed
samples: 200
order: randperm
path: null
note: >-
  As in the authors' code, four models have V2 weights although the ground truth was fine-tuned from V1,
  and GoogLeNet's penultimate weight is its untrained auxiliary head, aux2.fc2.
models:
  - name: resnet34
    label: ResNet-34
    model: torchvision:resnet34.IMAGENET1K_V1
  - name: resnet50
    label: ResNet-50
    model: torchvision:resnet50.IMAGENET1K_V2
  - name: resnet101
    label: ResNet-101
    model: torchvision:resnet101.IMAGENET1K_V2
  - name: resnet152
    label: ResNet-152
    model: torchvision:resnet152.IMAGENET1K_V2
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
    model: torchvision:mobilenet_v2.IMAGENET1K_V2
  - name: googlenet
    label: GoogLeNet
    model: torchvision:googlenet.IMAGENET1K_V1
    arguments: {aux_logits: true}
    penultimate_layer: aux2.fc2
