# The eleven targets of the paper.
name: paper
kind: group
each: [aircraft, caltech101, cars, cifar10, cifar100, dtd, flowers, food, pets, sun397, voc2007]
