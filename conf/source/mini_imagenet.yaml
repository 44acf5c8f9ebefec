# The source of the ReST authors' code. source.path may name a folder of its images instead.
name: mini_imagenet
mirror: timm/mini-imagenet
test_splits: [validation, test]
row_groups: 50
# An estimate for 200 images: 50 of some 500 row groups.
mirror_bytes: 550_000_000
