# CIFAR-10 (Krizhevsky, 2009). The original host is very slow, so the mirror comes first.
name: cifar10
classes: 10
train_images: 50_000
test_images: 10_000
layout: cifar10
archives:
  - url: https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz
    md5: c58f30108f718f92721af3b95e74349a
archive_bytes: 170_000_000
mirror: uoft-cs/cifar10
prefer_mirror: true
# An estimate: the size of the original.
mirror_bytes: 170_000_000
image_column: img
