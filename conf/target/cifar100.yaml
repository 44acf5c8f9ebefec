# CIFAR-100 (Krizhevsky, 2009). The original host is very slow, so the mirror comes first.
name: cifar100
classes: 100
train_images: 50_000
test_images: 10_000
layout: cifar100
archives:
  - url: https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz
    md5: eb9058c3a382ffc7106e4002c42a8d85
archive_bytes: 170_000_000
mirror: uoft-cs/cifar100
prefer_mirror: true
# An estimate: the size of the original.
mirror_bytes: 170_000_000
image_column: img
label_column: fine_label
