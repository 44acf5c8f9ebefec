# Those of rest-rank: k-NN leads where there are labels, and ReST where there are none.
names: [knn, core]
