# @package _global_
alpha: 0.43
gamma: 0.0
