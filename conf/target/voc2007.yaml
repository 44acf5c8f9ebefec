# PASCAL VOC 2007 (Everingham et al., 2010).
name: voc2007
classes: 20
train_images: 5_011
test_images: 4_952
measure: map11
layout: voc2007
archives:
  - url: https://thor.robots.ox.ac.uk/pascal/VOC/voc2007/VOCtrainval_06-Nov-2007.tar
    md5: c52e279531787c972589f7e41ab4ae64
  - url: https://thor.robots.ox.ac.uk/pascal/VOC/voc2007/VOCtest_06-Nov-2007.tar
    md5: b6e924de25625d8de591ea690078ad9f
archive_bytes: 911_000_000
mirror: mteb/VOC2007
revision: 96d47458fb2f40713997b0ea271688c02bac840b
label_column: classes
mirror_note: >-
  This mirror's split differs: it lacks the 2,510 validation images, half of the usual train split.
  Its labels may include difficult objects. For metrics, each image counts as the first of its classes.
