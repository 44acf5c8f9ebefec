# @package _global_
alpha: 0.95
gamma: 0.56
