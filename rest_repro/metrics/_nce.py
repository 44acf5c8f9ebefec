"""NCE, the negative conditional entropy."""

import numpy as np
from numpy.typing import ArrayLike

from rest_repro.metrics._checks import check_labelled, warn


def nce(logits: ArrayLike, labels: ArrayLike) -> float:
    """Minus the entropy of the labels given the predicted source class.

    Paper: Tran et al., "Transferability and Hardness of Supervised Classification Tasks", ICCV 2019.
    Formula: sum_cz P(c, z) log P(c | z), for the frequencies P of the label c and the largest logit's column
        z.
    Shapes: logits (N, K), labels (N,) -> a float from -log C to 0.

    >>> round(nce([[2, 0], [2, 0], [0, 2], [0, 2]], ["cat", "dog", "dog", "dog"]), 3)
    -0.347
    """
    data = check_labelled(logits, labels, "NCE", "logits")
    predicted = data.matrix.argmax(axis=1)
    totals = np.bincount(predicted)
    if 2 * np.count_nonzero(totals) > data.rows:
        warn("NCE nears 0 whatever the labels when few samples share a predicted class. Use more samples.")
    cells, counts = np.unique(predicted * data.classes + data.labels, return_counts=True)
    return float(counts @ np.log(counts / totals[cells // data.classes]) / data.rows)
