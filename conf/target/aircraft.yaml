# FGVC Aircraft, by variant (Maji et al., 2013).
name: aircraft
classes: 100
train_images: 6_667
test_images: 3_333
measure: mean_per_class
layout: aircraft
archives:
  - url: https://www.robots.ox.ac.uk/~vgg/data/fgvc-aircraft/archives/fgvc-aircraft-2013b.tar.gz
archive_bytes: 2_750_000_000
mirror: mteb/FGVCAircraft
revision: 3ae0e4e94e37c610c26df758ec3255fa90d80e67
label_column: variant
mirror_note: "This mirror's split differs: it lacks the 3,333 validation images, half of the usual train split."
