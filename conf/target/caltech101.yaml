# Caltech-101 with its background class (Fei-Fei, Fergus and Perona, 2004).
name: caltech101
classes: 102
train_images: 3_060
test_images: 6_084
measure: mean_per_class
layout: caltech101
archives:
  - url: https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip
    md5: 3138e1922a9193bfa496528edbbc45d0
    into: caltech101
    inner: caltech-101/101_ObjectCategories.tar.gz
archive_bytes: 137_000_000
mirror: mteb/Caltech101
revision: 011e51e5fb01f0c820824734edb7a539ab8e6650
mirror_note: "This mirror's split differs: its 3,060 train images are its own choice, not our seeded one."
