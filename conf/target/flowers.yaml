# Oxford Flowers 102 (Nilsback and Zisserman, 2008).
name: flowers
classes: 102
train_images: 2_040
test_images: 6_149
measure: mean_per_class
layout: flowers
archives:
  - url: https://www.robots.ox.ac.uk/~vgg/data/flowers/102/102flowers.tgz
    md5: 52808999861908f626f3c1f4e79d11fa
    into: flowers-102
  - url: https://www.robots.ox.ac.uk/~vgg/data/flowers/102/imagelabels.mat
    md5: e0620be6f572b9609742df49c70aed4d
    into: flowers-102
  - url: https://www.robots.ox.ac.uk/~vgg/data/flowers/102/setid.mat
    md5: a5357ecc9cb78c4bef273ce3793fc85c
    into: flowers-102
archive_bytes: 345_000_000
mirror: dpdl-benchmark/oxford_flowers102
train_splits: [train, validation]
mirror_note: "This mirror's split may differ: it has not been compared with the official one."
