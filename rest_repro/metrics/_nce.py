"""NCE (Tran et al., ICCV 2019)."""

import numpy as np
from numpy.typing import ArrayLike

from rest_repro.metrics._checks import check_labelled, warn


def nce(logits: ArrayLike, labels: ArrayLike) -> float:
    """Minus the entropy of the labels given the predicted source class, from -log(classes) to 0."""
    data = check_labelled(logits, labels, "NCE", "logits")
    predicted = data.matrix.argmax(axis=1)
    totals = np.bincount(predicted)
    if 2 * np.count_nonzero(totals) > data.rows:
        warn("NCE nears 0 whatever the labels when few samples share a predicted class. Use more samples.")
    cells, counts = np.unique(predicted * data.classes + data.labels, return_counts=True)
    return float(counts @ np.log(counts / totals[cells // data.classes]) / data.rows)
