# @package _global_
alpha: 0.64
gamma: 0.41
