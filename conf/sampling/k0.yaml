# @package _global_
k: 0
