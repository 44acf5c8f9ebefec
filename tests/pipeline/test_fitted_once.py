"""The head that the estimate fitted also gives the predictions."""

import weakref

import numpy as np
import pandas as pd
import pytest

from rest_repro import Embeddings, rank
from rest_repro.metrics import _estimate, _head
from rest_repro.scoring import _fits, estimate, measure_of
from rest_repro.train._frozen import FrozenModel

ROWS = 60
GENERATOR = np.random.default_rng(0)
LABELS = {
    "even": np.arange(ROWS) % 3,
    "uneven": np.repeat([0, 1, 2, 3], [1, 45, 11, 3]),
    "multilabel": GENERATOR.random((ROWS, 3)) < 0.3,
    "regression": GENERATOR.normal(size=ROWS),
}


@pytest.fixture
def fits(monkeypatch):
    """A weak reference to each head that is tuned. The learning curve's are given their penalty."""
    made, tuned_head = [], _head.tuned_head

    def noting(data, weights, *penalties):
        fit = tuned_head(data, weights, *penalties)
        if not penalties:
            made.append(weakref.ref(fit))
        return fit

    monkeypatch.setattr(_fits, "_kept", [])
    for module in (_head, _estimate):
        monkeypatch.setattr(module, "tuned_head", noting)
    return made


def embeddings_of(labels, count):
    """The first model is the best."""
    generator = np.random.default_rng(1)
    targets = np.eye(labels.max() + 1)[labels] if labels.dtype.kind == "i" else labels.reshape(ROWS, -1)
    signal = targets @ generator.normal(size=(targets.shape[1], 8))
    noise = [0.3, *[3] * (count - 1)]
    return Embeddings.from_arrays(
        {f"m{n}": signal + size * generator.normal(size=signal.shape) for n, size in enumerate(noise)}, labels
    )


def fitted(embeddings, name):
    return FrozenModel(name, embeddings, measure_of(embeddings.samples, "auto")).fitted


@pytest.mark.parametrize("kind", LABELS)
def test_each_head_is_tuned_once_and_predicts_as_a_fresh_one(fits, monkeypatch, kind):
    embeddings = embeddings_of(LABELS[kind], 3)
    once = rank(embeddings)
    assert len(fits) == 3
    assert not any(fit() for fit in fits)
    monkeypatch.setattr(_fits, "_MOST_FITS", 0)
    twice = rank(embeddings)
    assert len(fits) == 3 + 4
    pd.testing.assert_frame_equal(once.predictions, twice.predictions, check_exact=True)


def test_a_head_on_a_real_models_features_is_tuned_once_cold_or_cached(
    fits, cold_cache, labelled, toy_models
):
    for total in (1, 2):
        assert len(rank(labelled, toy_models[:1], source="none").predictions)
        assert len(fits) == total


@pytest.mark.parametrize(("most_bytes", "held"), [(_fits._MOST_BYTES, _fits._MOST_FITS), (1, 1)])
def test_only_the_best_few_fits_stay_in_memory(fits, monkeypatch, tmp_path, most_bytes, held):
    monkeypatch.setattr(_fits, "_MOST_BYTES", most_bytes)
    embeddings = embeddings_of(LABELS["even"], 20)
    for name in embeddings:  # as a search does
        estimate(embeddings.only([name]), "auto", tmp_path)
    assert sum(fit() is not None for fit in fits) == held
    fitted(embeddings, "m0")
    assert len(fits) == 20


def test_a_fit_serves_no_other_features_labels_or_measure(fits, tmp_path):
    embeddings = embeddings_of(LABELS["uneven"], 2)
    estimate(embeddings.only(["m0"]), "balanced_accuracy", tmp_path)
    relabelled = Embeddings.from_arrays({"m0": embeddings["m0"]}, LABELS["uneven"][::-1])
    others = [(embeddings, "m1", "balanced_accuracy"), (relabelled, "m0", "balanced_accuracy")]
    for total, (other, name, measure) in enumerate([*others, (embeddings, "m0", "accuracy")], 2):
        assert FrozenModel(name, other, measure_of(other.samples, measure)).fitted.held_out.shape == (ROWS, 4)
        assert len(fits) == total
