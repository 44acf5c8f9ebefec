# Those of rest-rank: ridge leads where there are labels, and ReST where there are none.
names: [ridge, rest, knn, leep, logme]
