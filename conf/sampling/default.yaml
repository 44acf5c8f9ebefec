# @package _global_
# The hub's own sample: two images for each class, or the fixed number that the hub names.
k: null
