# No metric: for a run that only makes a ground truth.
names: []
