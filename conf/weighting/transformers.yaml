# @package _global_
alpha: 0.885
gamma: 0.65
