# Measure no ground truth.
method: none
