# @package _global_
k: 5
