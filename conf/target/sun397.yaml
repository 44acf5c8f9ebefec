# SUN397 (Xiao et al., 2010). The original link is dead.
name: sun397
classes: 397
train_images: 19_850
test_images: 19_850
layout: sun397
mirror: tanganke/sun397
mirror_note: "This mirror's split may differ: it has the sizes of partition 1, but may be another."
