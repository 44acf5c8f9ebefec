# Oxford-IIIT Pets (Parkhi et al., 2012).
name: pets
classes: 37
train_images: 3_680
test_images: 3_669
measure: mean_per_class
layout: pets
archives:
  - url: https://www.robots.ox.ac.uk/~vgg/data/pets/data/images.tar.gz
    md5: 5c4f3ee8e5d25df40f4fd59a7f44e54c
    into: oxford-iiit-pet
  - url: https://www.robots.ox.ac.uk/~vgg/data/pets/data/annotations.tar.gz
    md5: 95a8c909bbe2e81eed6a22bccdf3f68f
    into: oxford-iiit-pet
archive_bytes: 812_000_000
mirror: mteb/OxfordPets
revision: 557b480fae8d69247be74d9503b378a09425096f
