# With these, the estimate orders the models where there are labels, and ReST otherwise.
names: [ridge, rest, knn, leep, logme]
