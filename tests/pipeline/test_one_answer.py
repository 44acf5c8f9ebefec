"""The order, the recommendation and the promised figure describe one model, under one measure."""

import numpy as np
import pytest
from made_features import class_labels, estimates, features_of, judged, tag_features
from torch import nn

from rest_repro import Embeddings, RestError, rank, read_embeddings


def random_problem(generator):
    """Labels of any task and balance, perhaps in groups, and features of any quality, offset and scale."""
    task = generator.choice(["classification", "multilabel", "regression"], p=[0.5, 0.25, 0.25])
    if task == "classification":
        labels = class_labels(40, 8, *generator.choice([1, 2, 5, 20, 60], generator.integers(5)))
        truth = np.eye(labels.max() + 1)[labels]
    elif task == "multilabel":
        labels = truth = (generator.random((120, 5)) < [0.5, *generator.uniform(0.02, 0.4, 4)]).astype(int)
    else:
        truth = generator.normal(size=(90, 1))
        labels = np.exp(generator.choice([0.1, 1]) * truth[:, 0])
    groups = (
        generator.integers(generator.choice([4, 30]), size=len(labels)) if generator.random() < 0.4 else None
    )
    features = {}
    for name in "abcde"[: generator.integers(2, 6)]:
        own = tag_features(
            truth, generator.uniform(0, 5, truth.shape[1]), generator, generator.integers(8, 40)
        )
        scales = 10 ** generator.uniform(-3, 3) * np.where(generator.random(own.shape[1]) < 0.05, 1000, 1)
        features[name] = (own + generator.choice([0, 100])) * scales
    return features, labels, groups, str(task)


@pytest.mark.parametrize("seed", range(40))
def test_rows_are_in_order_and_the_first_is_recommended(seed):
    ranking = judged(*random_problem(np.random.default_rng(seed)))
    answer, shown = ranking.to_dict(), list(estimates(ranking).values())
    values = [one["value"] for one in shown]
    assert values == sorted(values, reverse=True) == list(ranking.to_dataframe()["estimate"])
    assert values == [model["scores"][answer["metric"]] for model in answer["models"]]
    assert all(one["low"] <= one["value"] <= one["high"] for one in shown)
    assert ranking.recommended in (answer["models"][0]["name"], None)
    assert ranking.winner in (ranking.recommended, None)
    assert shown[0]["high"] >= max(one["low"] for one in shown)


def test_a_model_that_is_blind_to_small_classes_loses_unless_plain_accuracy_is_asked_for():
    labels = class_labels(200, 200, *[12] * 6)
    features = {
        "large only": features_of(labels, [6, 6, *[0] * 6], 0),
        "all classes": features_of(labels, [1.2, 1.2, *[6] * 6], 1),
    }
    balanced, plain = (judged(features, labels, measure=name) for name in ("auto", "accuracy"))
    assert (balanced.winner, balanced.recommended) == ("all classes", "all classes")
    assert (plain.recommended, estimates(plain)["large only"]["measure"]) == ("large only", "accuracy")
    assert "Plain" in str(balanced)
    assert "Balanced" in str(plain)


def test_a_model_that_is_blind_to_rare_labels_loses():
    generator = np.random.default_rng(0)
    flags = (generator.random((500, 8)) < [0.5, 0.5, *[0.02] * 6]).astype(int)
    signals = {"common only": [6, 6, *[0] * 6], "all labels": [2.5, 2.5, *[6] * 6]}
    ranking = judged({name: tag_features(flags, one, generator) for name, one in signals.items()}, flags)
    assert (ranking.winner, ranking.recommended) == ("all labels", "all labels")


def test_a_search_races_by_the_same_measure():
    class OneChannel(nn.Module):
        def __init__(self, channel):
            super().__init__()
            self.channel, self.last, self.head = channel, nn.Linear(16, 16), nn.Linear(16, 3)
            nn.init.eye_(self.last.weight)

        def forward(self, batch):
            return self.head(self.last(batch[:, self.channel].flatten(1)))

    labels = class_labels(100, 100, 10, 10, 10, 10)
    channels = [features_of(labels, signal, 0) for signal in ([8, 8, 0, 0, 0, 0], [2, 2, 8, 8, 8, 8], 0)]
    images = (128 + 10 * np.stack(channels, axis=2)).clip(0, 255).astype(np.uint8).reshape(-1, 4, 4, 3)
    models = {name: {"model": OneChannel(at), "size": 4} for at, name in enumerate(["large only", "all"])}
    ranking = rank(list(images), models, labels=labels, source="none", preprocess="squash", search=True)
    assert ranking.recommended == "all"
    assert ranking.winner != "large only"


@pytest.mark.parametrize(
    "distort",
    [
        lambda x: x + 1000,
        lambda x: x * [1e3, *[1] * 15],
        lambda x: x * [1e7, 1e5, *[1] * 14],
        lambda x: x * 1e-9,
    ],
    ids=["offset", "one large column", "two huge columns", "tiny"],
)
def test_an_offset_or_a_scale_does_not_hide_the_better_model(distort):
    labels = np.arange(200) % 4
    ranking = judged(
        {"poor": features_of(labels, 1.5, 0), "good": distort(features_of(labels, 5, 1))}, labels
    )
    assert ranking.winner == "good"
    assert estimates(ranking)["good"]["value"] > 95


def test_a_named_metric_orders_the_table_and_is_shown():
    labels = np.arange(200) % 4
    features = {"poor": features_of(labels, 1.5, 0), "good": features_of(labels, 5, 1) + 100}
    ranking = judged(features, labels, metrics="ridge")
    assert (list(ranking.to_dataframe()["model"]), ranking.to_dict()["metric"]) == (["poor", "good"], "ridge")
    assert "best first under Ridge" in str(ranking)
    assert f"{ranking.to_dataframe()['ridge'][0]:.3f}" in str(ranking)
    assert (ranking.winner, ranking.recommended) == (None, "good")


def test_a_balanced_head_that_is_worse_than_the_largest_class_is_said_to_be():
    labels = class_labels(300, 30, 30)
    features = {"a": features_of(labels, 1.2, 0)}
    balanced, plain = (judged(features, labels, measure=name) for name in ("auto", "accuracy"))
    other = estimates(balanced)["a"]["other"]
    assert other["measure"] == "accuracy"
    assert other["value"] < other["baseline"] == pytest.approx(100 * 300 / 360)
    assert (
        f"plain accuracy is {other['value']:.1f}%, where always naming the largest class" in balanced.verdict
    )
    assert estimates(plain)["a"]["value"] > other["value"] + 10


def test_a_measure_of_classes_is_refused_for_other_tasks():
    targets = np.random.default_rng(0).normal(size=30)
    with pytest.raises(RestError, match="for classes, and this task is regression"):
        judged({"a": np.eye(30)}, targets, measure="accuracy")
    with pytest.raises(RestError, match="balanced_accuracy"):
        judged({"a": np.eye(30)}, targets > 0, measure="balanced")


def test_the_cap_keeps_a_rare_class_whole_and_the_figures_stand_for_the_whole_set(tmp_path):
    labels = class_labels(6000, 60)
    embeddings = Embeddings.from_arrays({"a": features_of(labels, 2, 0, 4)}, labels)
    ranking = rank(read_embeddings(embeddings.save(tmp_path / "saved")), labelled_samples=120)
    assert sum(int(name) >= 6000 for name in ranking.results.manifest["images"]["data"]) == 60
    assert "120 of the 6,060 labelled images" in ranking.verdict
    estimate = estimates(ranking)["a"]
    assert estimate["measure"] == "balanced accuracy"
    assert estimate["other"]["baseline"] == pytest.approx(100 * 6000 / 6060)
    assert estimates(rank(embeddings, labelled_samples=120, measure="accuracy"))["a"]["value"] > 97


def test_the_cap_keeps_a_rare_label_whole_without_inflating_its_precision():
    generator = np.random.default_rng(0)
    flags = (generator.random((4000, 2)) < [0.5, 0.015]).astype(int)
    features = {"a": tag_features(flags, 2, generator, 4)}
    capped, whole = (judged(features, flags, labelled_samples=cap) for cap in (900, None))
    sampled = [int(name) for name in capped.results.manifest["images"]["data"]]
    assert flags[sampled, 1].sum() == flags[:, 1].sum()
    for key in ("value", "baseline"):
        assert estimates(capped)["a"][key] == pytest.approx(estimates(whole)["a"][key], abs=4)


def test_the_default_cap_rises_until_every_class_can_be_judged():
    labels = np.arange(2400) // 3
    generator = np.random.default_rng(0)
    features = 3 * generator.normal(size=(800, 48))[labels] + generator.normal(size=(2400, 48))
    ranking = judged({"a": features}, labels, metrics="knn", resamples=0)
    assert len(ranking.results.manifest["images"]["data"]) == 2400
    assert estimates(ranking)["a"]["value"] > 95


def test_classes_of_one_image_are_left_out_of_the_estimate_by_name():
    labels = class_labels(20, 20, 20, 1, 1)
    ranking = judged({"a": features_of(labels, 10, 0)}, labels)
    assert (estimates(ranking)["a"]["value"], estimates(ranking)["a"]["baseline"]) == pytest.approx(
        (100, 100 / 3)
    )
    assert "leave out 2 classes with too few images or groups to both learn from and test on: 3, 4" in (
        ranking.verdict
    )


def test_few_groups_are_named_and_a_model_that_is_always_right_is_recommended():
    labels = class_labels(50, 50, 50, 50)
    features = {"poor": features_of(labels, 1, 0), "good": features_of(labels, 10, 1)}
    ranking = judged(features, labels, np.arange(200) % 3)
    assert ranking.recommended == "good"
    assert "only 3 groups" in ranking.verdict


@pytest.mark.parametrize("kind", ["plain", "one outlier", "skewed"])
def test_extreme_targets_are_named_as_the_cause(kind):
    generator = np.random.default_rng(0)
    cause = generator.normal(size=(300, 1))
    targets = {"plain": cause, "one outlier": np.r_[[[9999]], cause[1:]], "skewed": np.exp(2.5 * cause)}[kind]
    verdict = judged({"a": tag_features(cause, 5, generator)}, targets[:, 0]).verdict
    assert ("take the logarithm" in verdict) == (kind != "plain")
    assert ("9999, of image 0" in verdict) == (kind == "one outlier")
    assert "Check the labels" not in verdict


def test_the_estimate_is_timed():
    labels = np.arange(40) % 2
    timings = judged({"a": features_of(labels, 3, 0)}, labels).results.timings
    assert timings.query("metric == 'estimate'")["seconds"].item() > 0


def test_one_large_column_makes_no_copies_and_a_few_groups_are_not_joined_by_a_guess():
    labels = np.arange(120) % 2
    features = features_of(labels, 3, 0)
    assert "copies" not in str(judged({"a": features * [1000, *[1] * 15]}, labels))
    features[:6] = features[6:12] + 0.01  # in other groups
    assert "only 4 groups" in judged({"a": features}, labels, np.arange(120) // 2 % 4).verdict


def test_one_large_group_and_a_measure_that_suits_no_small_class_are_named_as_causes():
    labels, groups = np.arange(600) % 2, np.maximum(np.arange(600) // 3, 99)
    verdict = judged({"a": features_of(labels, 2, 0, 48)}, labels, groups).verdict
    assert "One of the 101 groups holds 300 of the 600 images" in verdict
    labels = class_labels(450, 20, 20)
    plain = judged({"a": features_of(labels, 1.5, 0)}, labels, measure="accuracy").verdict
    assert "set measure to balanced_accuracy" in plain
    assert "Check the labels" not in verdict + plain


def test_a_tiny_class_does_not_hide_a_plain_winner():
    labels = class_labels(300, 300, 3)
    assert judged({"poor": features_of(labels, 0.3, 0), "good": features_of(labels, 12, 1)}, labels).winner


def test_a_named_metrics_first_model_is_recommended_unless_the_labels_speak_against_it():
    def width(features):
        return features.shape[1]

    labels = np.arange(90) % 3
    features = {
        "better": features_of(labels, 2.6, 0),
        "wider": np.c_[features_of(labels, 2.4, 0), labels * 0],
    }
    ranking = judged(features, labels, metrics=[width])
    assert ranking.to_dataframe()["model"][0] == ranking.recommended == "wider"
    assert "better does as well or a little better on your labels" in ranking.verdict
    assert judged(features, labels).recommended == "better"
    ranking = judged(features | {"wider": features_of(labels, 0.8, 1, 17)}, labels, metrics=[width])
    assert (ranking.winner, ranking.recommended) == (None, "better")
