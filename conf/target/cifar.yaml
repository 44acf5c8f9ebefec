# The two targets on which the authors' stable ranks were recorded.
name: cifar
kind: group
each: [cifar10, cifar100]
