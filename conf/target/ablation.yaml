# The four targets of the paper's study of sample size.
name: ablation
kind: group
each: [cifar10, cifar100, aircraft, food]
