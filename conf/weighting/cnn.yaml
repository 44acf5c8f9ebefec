# @package _global_
alpha: 0.51
gamma: 0.21
