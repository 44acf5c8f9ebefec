# Those of rest-rank: the ranking metric is ridge with labels, and ReST without.
names: [ridge, rest, knn, leep, logme]
