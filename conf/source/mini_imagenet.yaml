# The source of the ReST authors' code. source.path may name a folder of its images instead.
name: mini_imagenet
mirror: timm/mini-imagenet
test_splits: [validation, test]
row_groups: 50
train_images: 50_000
test_images: 15_000
# An estimate for the whole train split, of which a sample fetches a part.
mirror_bytes: 5_500_000_000
