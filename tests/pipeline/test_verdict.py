"""The verdict, on made-up features whose truth is known."""

import itertools
import time

import numpy as np
import pytest
from made_features import estimates, features_of, judged
from PIL import Image, ImageFilter
from toys import networks, picture, small_network

from rest_repro import Embeddings, rank
from rest_repro._options import DEFAULT_METRICS


@pytest.mark.parametrize("metrics", [DEFAULT_METRICS, "ridge", "knn"])
def test_a_clear_winner_is_found_with_two_images_a_class(metrics):
    labels = np.arange(80) // 2
    features = {"a weak one": features_of(labels, 0, 0, 64), "good": features_of(labels, 8, 1, 64)}
    ranking = judged(features, labels, metrics=metrics)
    assert (ranking.winner, ranking.recommended) == ("good", "good")
    assert "every score is unreliable" in ranking.verdict


@pytest.mark.parametrize("signal", [0, 1.5], ids=["shuffled labels", "equal models"])
def test_selection_bias_seldom_names_a_winner(signal):
    labels = np.arange(90) % 3
    rankings = [
        judged({name: features_of(labels, signal, [seed, ord(name)]) for name in "abc"}, labels, resamples=0)
        for seed in range(20)
    ]
    assert sum(ranking.winner is not None for ranking in rankings) <= 1
    assert sum((ranking.recommended is not None) != bool(signal) for ranking in rankings) <= 1


def test_nothing_is_recommended_when_nothing_is_above_chance():
    labels = np.arange(100) % 4
    ranking = judged({name: features_of(labels, 0, ord(name)) for name in "ab"}, labels)
    assert (ranking.winner, ranking.recommended) == (None, None)
    assert "no model's accuracy is significantly above the chance level of 25.0%" in ranking.verdict


def test_labels_that_are_random_by_part_score_as_chance_once_the_parts_are_groups():
    generator, parts = np.random.default_rng(0), np.repeat(np.arange(40), 3)
    features = {
        name: generator.normal(size=(40, 64))[parts] + generator.normal(0, 0.65, (120, 64)) for name in "ab"
    }
    fooled, grouped = (
        judged(features, parts % 2, groups, metrics=["ridge", "knn"]) for groups in (None, parts)
    )
    assert fooled.to_dataframe()[["knn", "estimate"]].min(axis=None) > 80
    assert grouped.to_dataframe()[["knn", "estimate"]].max(axis=None) < 70
    assert grouped.recommended is None


def test_uneven_classes_get_balanced_accuracy_beside_its_baseline():
    labels = (np.arange(400) < 20).astype(int)
    ranking = judged({name: features_of(labels, 0, ord(name)) for name in "ab"}, labels)
    for estimate in estimates(ranking).values():
        assert (estimate["measure"], estimate["baseline"]) == ("balanced accuracy", 50)
        assert estimate["low"] < 50 < estimate["high"]
    assert ranking.winner is None


def test_no_error_on_a_few_images_is_not_certainty():
    labels = np.arange(20) % 2
    estimate = estimates(judged({"a": features_of(labels, 50, 0)}, labels))["a"]
    assert (estimate["value"], estimate["high"]) == (100, 100)
    assert estimate["low"] < 90


@pytest.mark.parametrize(
    ("task", "measure"), [("multilabel", "mean average precision"), ("regression", "R²")]
)
def test_multi_label_and_regression_get_their_own_measure_and_a_winner(task, measure):
    generator = np.random.default_rng(0)
    good, noise = generator.normal(size=(2, 150, 8))
    labels = (good[:, :3] > 0).astype(int) if task == "multilabel" else good[:, 0] + 0.3 * noise[:, 0]
    ranking = rank(Embeddings.from_arrays({"noise": noise[::-1], "good": good}, labels))
    assert ranking.winner == "good"
    assert estimates(ranking)["good"]["measure"] == measure
    assert {"ridge", "knn", "logme"} <= set(ranking.to_dataframe())
    assert measure in ranking.verdict


def test_one_image_a_class_names_no_winner():
    labels = np.arange(12)
    ranking = judged({name: features_of(labels, 3, ord(name)) for name in "ab"}, labels)
    assert (ranking.winner, ranking.recommended) == (None, None)
    assert "with this few images" in ranking.verdict


def test_a_users_function_called_ridge_does_not_take_the_built_in_ones_place():
    def ridge(features):
        return 1.0

    labels = np.arange(60) % 2
    ranking = judged({"a": features_of(labels, 3, 0), "b": features_of(labels, 0, 1)}, labels, metrics=ridge)
    assert ranking.recommended == "a"
    assert set(ranking.results.scores["score"]) == {1}


def test_the_first_is_recommended_and_a_cheaper_equal_is_named_beside_it(labelled, monkeypatch):
    monkeypatch.setattr(time, "perf_counter", itertools.count().__next__)  # so that both are equally fast
    ranking = rank(labelled, {"large": small_network(0, width=48), "small": small_network(1, width=24)})
    assert list(ranking.to_dataframe()["model"]) == ["large", "small"]
    assert (ranking.winner, ranking.recommended, ranking.cheaper) == (None, "large", "small")
    assert ranking.to_dict()["cheaper"] == "small"
    assert "small is cheaper" in ranking.verdict
    twins = rank(labelled, {"a": small_network(0, width=48), "b": small_network(1, width=47)})
    assert twins.cheaper is None


@pytest.mark.parametrize("options", [{"resamples": 0}, {"search": True, "budget": "1h"}])
def test_without_labels_a_lead_that_nothing_tested_is_no_win(flat, options):
    ranking = rank(flat, networks(), source="none", metrics="rest", **options)
    assert (ranking.winner, ranking.recommended) == (None, ranking.to_dataframe()["model"][0])
    assert "nothing tested that lead" in ranking.verdict


def near_copies(image, generator):
    noisy = np.asarray(image) + generator.normal(0, 6, (image.height, image.width, 3))
    return [
        image,
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)),
        image.filter(ImageFilter.GaussianBlur(1)).rotate(4, Image.Resampling.BILINEAR),
    ]


def test_near_copies_stay_on_one_side_of_every_split_and_are_counted():
    generator = np.random.default_rng(0)
    images = [copy for seed in range(40) for copy in near_copies(picture(seed), generator)]
    networks = {f"net{seed}": small_network(seed, width=32) for seed in range(2)}
    ranking = rank(images, networks, labels=[row // 3 % 4 for row in range(120)])
    assert "80 are copies or near-copies" in str(ranking)
    assert ranking.to_dataframe()[["knn", "estimate"]].max(axis=None) < 50
    assert (ranking.winner, ranking.recommended) == (None, None)


@pytest.mark.slow
def test_an_untrained_network_loses_on_photographs_with_near_copies_or_two_a_class(shared_images):
    import timm
    import torch

    torch.manual_seed(0)
    models = {"untrained": timm.create_model("resnet18"), "trained": "timm:resnet18.a1_in1k"}
    folders, generator = sorted((shared_images / "cifar10" / "train").iterdir()), np.random.default_rng(0)
    paths = [path for folder in folders for path in sorted(folder.iterdir())[:10]]
    images = [copy for path in paths for copy in near_copies(Image.open(path).convert("RGB"), generator)]
    copied = rank(images, models, labels=np.repeat([path.parent.name for path in paths], 3), source="none")
    assert copied.winner == "trained"
    assert estimates(copied)["untrained"]["value"] < 45
    two_a_class = rank(shared_images / "caltech101", models, labelled_samples=80, source="none")
    assert two_a_class.winner == "trained"


def test_a_metrics_first_model_is_called_behind_where_the_labels_show_it():
    def width(features, labels):
        return features.shape[1]

    labels = np.arange(150) % 3
    features = {"good": features_of(labels, 4, 0), "wide": features_of(labels, 1, 1, 64)}
    ranking = judged(features, labels, metrics=[width], resamples=0)
    assert "is significantly worse than good" in ranking.verdict
    assert (ranking.winner, ranking.recommended, ranking.to_dict()["shortlist"]) == (None, "good", ["good"])
