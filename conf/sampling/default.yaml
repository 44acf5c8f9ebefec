# @package _global_
# The hub's own draw: two images for each class, or the fixed number that the hub names.
k: null
