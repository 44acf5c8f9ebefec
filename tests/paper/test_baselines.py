import numpy as np
import pandas as pd
import pytest

from rest_repro import models
from rest_repro._records import ModelCard
from rest_repro._ties import places
from rest_repro.agreement import weighted_tau
from rest_repro.analysis import join_ground_truth
from rest_repro.report import write_report
from rest_repro.results import (
    TABLE_COLUMNS,
    Experiment,
    HubRecord,
    Manifest,
    MetricRecord,
    Results,
    make_table,
)


def judged(truth, targets, facts=lambda hub, model: ("abc".index(model) + 1, None), metric="rest", scores=()):
    """The results of a run that has accuracies for three models."""
    manifest = Manifest(
        experiment=Experiment(tables=["agreement"]),
        hubs={"mine": HubRecord({name: name for name in "abc"})},
        targets=targets,
        metrics={metric: MetricRecord(metric)},
    )
    shared = {"hub": "mine", "target": targets[0], "metric": metric, "origin": "measured", "seed": 0}
    tables = {name: make_table(name) for name in TABLE_COLUMNS}
    tables["scores"] = make_table(
        "scores",
        [shared | {"model": model, "score": score} for model, score in zip("abc", scores, strict=False)],
    )
    wide = pd.DataFrame(truth, pd.Index(list("abc"), name="model"))
    long = wide.reset_index().melt("model", None, "target", "accuracy").dropna()

    def card_of(hub, model):
        parameters, accuracy = facts(hub, model)
        return ModelCard(parameters, imagenet_accuracy=accuracy)

    return join_ground_truth(Results(**tables, manifest=manifest.to_dict()), {"mine": long}, card_of=card_of)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([-1e-12, -1e-5, -0.5], [1, 2, 3]), ([2 + 1e-7, 2, 1], [1, 1, 3]), ([1e-9, 1e-9 + 1e-17, 0], [1, 1, 3])],
)
def test_the_ranking_and_its_agreement_have_the_same_ties(scores, expected):
    assert list(places(scores)) == expected
    row = judged({"birds": [90, 75, 60]}, ["birds"], scores=scores).agreement.iloc[0]
    assert (row["metric"], row["tau_w"]) == ("rest", weighted_tau(-np.array(expected), [90, 75, 60]))


def test_a_ranking_with_one_accuracy_has_no_agreement():
    results = judged({"birds": [90, np.nan, 60]}, ["birds"], scores=[1, 2])
    assert "rest" not in set(results.agreement["metric"])


@pytest.mark.parametrize(
    ("hub", "mean"), [("cnn", 0.837), ("cnn_released", 0.838), ("ssl", 0.685), ("vit", 0.783)]
)
def test_the_fixed_ranking_always_learns_from_ten_targets(replayed, hub, mean):
    def fixed(**targets):
        rows = replayed("runtime", hubs=[hub], **targets).agreement.query("metric == 'fixed_ranking'")
        assert set(rows["origin"]) == {"replayed"}
        return rows.set_index("target")["tau_w"]

    every = fixed()
    assert every.mean() == pytest.approx(mean, abs=5e-4)
    assert fixed(targets=["dtd"]).to_dict() == {"dtd": every["dtd"]}


def test_one_target_has_size_and_chance_and_says_why_there_is_no_more(tmp_path):
    results = judged({"birds": [60, 90, 75]}, ["birds"])
    rows = results.agreement.set_index("metric")
    assert rows["regret"].to_dict() == {"parameter_count": 15, "chance": 15}
    assert list(rows["tau_w"]) == [weighted_tau([1, 2, 3], [60, 90, 75]), 0]
    assert set(rows["origin"]) == {"measured"}
    text = write_report(results, tmp_path)
    assert "no fixed ranking" in text
    assert "an ImageNet accuracy is known for fewer than two" in text


def test_the_fixed_ranking_learns_from_the_files_other_targets_and_never_from_its_own():
    truth = {"CIFAR-10": [1, 2, 3], "cars": [30, 20, 10], "alone": [1, np.nan, np.nan]}
    results = judged(truth, ["cifar10"])
    assert results.manifest["baselines"]["mine"]["fixed_ranking"] == {"cifar10": {"a": 3, "b": 2, "c": 1}}
    assert results.agreement.set_index("metric").loc["fixed_ranking", "tau_w"] == -1


def test_a_target_with_a_gap_still_teaches_the_fixed_ranking():
    results = judged({"birds": [1, 2, 3], "cars": [30, 20, 10], "partly": [5, np.nan, 1]}, ["birds"])
    # Among three models, the ranks 1 and 2 of two stand at 1.25 and 2.75.
    expected = {"a": (3 + 2.75) / 2, "b": 2, "c": (1 + 1.25) / 2}
    assert results.manifest["baselines"]["mine"]["fixed_ranking"] == {"birds": expected}


def test_an_imagenet_accuracy_is_replayed_and_ranks_the_models_that_have_one(tmp_path):
    results = judged(
        {"birds": [60, 70, 90]}, ["birds"], lambda hub, model: (5, {"a": 71, "b": 80}.get(model))
    )
    row = results.agreement.set_index("metric").loc["imagenet_accuracy"]
    assert list(row[["origin", "models", "tau_w", "regret"]]) == ["replayed", 2, 1, 0]
    text = write_report(results, tmp_path)
    assert "ImageNet accuracy rests on as few as 2 of mine's 3 models" in text
    assert "3 models tie on size" in text


def test_a_users_metric_keeps_a_baselines_name():
    results = judged({"birds": [60, 90, 75]}, ["birds"], metric="chance")
    assert list(results.agreement["metric"]) == ["parameter_count"]


def test_without_ground_truth_no_library_is_asked():
    assert judged({"cars": [60, 90, 75]}, ["birds"], lambda *_: pytest.fail("gathered facts")).agreement.empty


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k", "deit_tiny_patch16_224.fb_in1k"])
def test_the_baselines_imagenet_accuracy_is_the_catalogues_and_only_at_its_size(name):
    spec, smaller = models.parse_models([name, f"{name}#size=112"])
    assert models.imagenet_accuracy(spec, 224) == models.entry_of(f"timm:{name}").accuracy > 70
    assert models.imagenet_accuracy(spec, 288) is None
    assert models.imagenet_accuracy(smaller) is None
