# Food-101 (Bossard, Guillaumin and Van Gool, 2014).
name: food
classes: 101
train_images: 75_750
test_images: 25_250
layout: food
archives:
  - url: https://data.vision.ee.ethz.ch/cvl/food-101.tar.gz
    md5: 85eeb15f3717b99a5da872d97d918f87
archive_bytes: 4_990_000_000
mirror: ethz/food101
mirror_bytes: 3_800_000_000
test_splits: [validation]
