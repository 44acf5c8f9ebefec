# Describable Textures, partition 1 (Cimpoi et al., 2014).
name: dtd
classes: 47
train_images: 3_760
test_images: 1_880
layout: dtd
archives:
  - url: https://www.robots.ox.ac.uk/~vgg/data/dtd/download/dtd-r1.0.1.tar.gz
    md5: fff73e5086ae6bdbea199a49dfb8a4c1
    into: dtd
archive_bytes: 638_000_000
mirror: mteb/dtd
revision: 96726183040de9e64a590d08eaac8de940dfcbdf
mirror_note: "This mirror's split may differ: it has the sizes of partition 1, but may be another."
