"""Embeddings that a release saved open whole."""

from pathlib import Path

import numpy as np
import pytest

from rest_repro import rank, read_embeddings

VERSION_1 = Path(__file__).parents[1] / "formats" / "embeddings" / "v1"


def test_version_1_of_images_keeps_its_rows_and_its_scores():
    embeddings = read_embeddings(VERSION_1 / "images")
    assert {model: features.shape for model, features in embeddings.items()} == {
        "net0": (12, 4),
        "net1": (12, 6),
        "headless": (12, 8),
    }
    assert embeddings.paths == [f"train/class{label}/{index}.png" for label in range(3) for index in range(4)]
    assert embeddings.labels.tolist() == [path.split("/")[1] for path in embeddings.paths]
    ranking = rank(embeddings, metrics=["rest", "leep", "logme"])
    scores = ranking.to_dataframe().set_index("model").loc[embeddings.models]
    assert list(scores["rest"]) == pytest.approx([0.002587, -0.07318, 0.070593], abs=1e-4)
    assert list(scores["leep"]) == pytest.approx([-1.091679, -1.090997, np.nan], abs=1e-5, nan_ok=True)
    assert list(scores["logme"]) == pytest.approx([-0.405881, -0.51434, -0.043752], abs=1e-4)
    assert set(ranking.results.scores["seed"]) == {1}
    assert "Skipped train/class0/empty.png" in str(ranking)


def test_version_1_of_arrays_keeps_its_features_numbers_and_groups():
    embeddings = read_embeddings(VERSION_1 / "arrays")
    np.testing.assert_array_equal(embeddings["a"], np.arange(12).reshape(6, 2) ** 2)
    np.testing.assert_array_equal(embeddings["b"], np.eye(6))
    assert embeddings.labels.tolist() == [0.5, 1, 1.5, 2, 2.5, 3]
    assert embeddings.groups.tolist() == list("xxyyzz")
