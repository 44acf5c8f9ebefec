# @package _global_
alpha: 0.54
gamma: 0.20
