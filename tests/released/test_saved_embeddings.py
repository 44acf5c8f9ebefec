"""Embeddings that a release saved open whole."""

from pathlib import Path

import numpy as np
import pytest

from rest_repro import RestError, rank, read_embeddings, read_results

VERSION_1 = Path(__file__).parents[1] / "formats" / "embeddings" / "v1"
VERSION_2 = VERSION_1.with_name("v2")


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


def test_version_1_says_that_it_holds_no_weights():
    with pytest.raises(RestError, match="weights, which these embeddings do not hold"):
        rank(VERSION_1 / "images", metrics=lambda weights: 0)


def test_version_2_gives_the_scores_that_its_images_gave(hydra_main, tmp_path):
    metrics = "metrics.names=[rest,leep,logme]"
    hydra_main(f"embeddings={VERSION_2}", metrics, "repeats=2", "resamples=0", f"out={tmp_path / 'out'}")
    scores = read_results(tmp_path / "out").scores
    assert set(zip(scores["hub"], scores["target"], scores["source"], strict=True)) == {
        ("toys", "shapes", "pile")
    }
    found = scores.groupby(["metric", "seed"])["score"].agg(list)
    assert found["rest", 0] == pytest.approx([0.111683, -0.623425, 0.511742], abs=1e-4)
    assert found["rest", 1] == pytest.approx([0.135, -0.647227, 0.512227], abs=1e-4)
    assert found["leep", 0] == pytest.approx([-1.091679], abs=1e-5)
    assert found["logme", 0] == pytest.approx([-0.405881, -0.485229, -0.043752], abs=1e-4)


def test_version_2_keeps_the_layers_weights():
    def numbers(weights):
        return sum(matrix.size for matrix in weights.values())

    table = rank(VERSION_2 / "toys" / "shapes", metrics=numbers).to_dataframe().set_index("model")
    assert table["numbers"].to_dict() == {"linear": 4 * 18 + 6 * 4, "squashed": 6 * 6, "headless": 8 * 36}


def test_version_3_keeps_its_order_its_accuracies_and_the_size_of_its_hub(hydra_main, tmp_path):
    folder = VERSION_1.with_name("v3")
    hydra_main(f"embeddings={folder}", "metrics.names=[rest,logme]", f"out={tmp_path / 'out'}")
    results = read_results(tmp_path / "out")
    found = results.scores.groupby("metric")["score"].agg(list)
    assert found["rest"] == pytest.approx([0.2258, -0.2258], abs=1e-4)
    assert found["logme"] == pytest.approx([-0.754541, -0.754925], abs=1e-5)
    assert list(results.ground_truth["accuracy"]) == pytest.approx([100 / 3] * 2)
    assert list(results.record.hubs["toys"].models) == ["net0", "net1", "net2"]
    assert results.record.ground_truth.method == "probe"
    assert read_embeddings(folder / "toys" / "shapes").samples.settings.order == "randperm"
