import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rest_repro._records import Evidence, Features, LayerRank, ModelCard, Settings
from rest_repro.metrics import METRICS

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture(scope="session")
def expected():
    return {name: json.loads((CASES / f"{name}.json").read_text()) for name in ("metrics", "stable_ranks")}


@pytest.fixture(scope="session")
def cases():
    """ResNet-18's features and logits on digits. Read-only, so a metric that writes to them fails."""
    tall, wide = (dict(np.load(CASES / f"{name}.npz")) for name in ("tall", "wide"))
    dense = tall["features"][:, np.count_nonzero(tall["features"], axis=0) >= 10]
    found = {
        "tall": tall,
        "wide": wide,
        "tall_dense": {**tall, "features": dense},
        "tall_dense_times_4": {**tall, "features": 4 * dense},
    }
    for arrays in found.values():
        for array in arrays.values():
            array.flags.writeable = False
    return {name: SimpleNamespace(**arrays) for name, arrays in found.items()}


@pytest.fixture(scope="session")
def blobs():
    """Makes rows scattered around one centre for each class."""

    def make(rows=90, columns=8, classes=3, seed=0):
        generator = np.random.default_rng(seed)
        labels = generator.permutation(np.arange(rows) % classes)
        centres = generator.normal(size=(classes, columns))
        return centres[labels] + generator.normal(size=(rows, columns)), labels

    return make


@pytest.fixture(scope="session")
def card():
    return ModelCard(1000, LayerRank("conv", 8, 72, 3.0), LayerRank("fc", 5, 8, 2.0))


@pytest.fixture(scope="session")
def measure(card):
    """A metric's parts through the table, with one matrix standing for every array that it may need."""

    def run(name, matrix, labels, **settings):
        features = Features(matrix, matrix)
        evidence = Evidence(card, target=features, data=features, labels=labels)
        return METRICS[name].measure(evidence, Settings(**settings))

    return run
