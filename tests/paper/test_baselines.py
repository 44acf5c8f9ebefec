import numpy as np
import pandas as pd
import pytest

from rest_repro import published
from rest_repro._presets import read_preset
from rest_repro.agreement import weighted_tau
from rest_repro.metrics import resolve_metrics
from rest_repro.models import ModelSpec
from rest_repro.ranking import Ledger
from rest_repro.report import write_report


def judged(truth, targets, specs=None, sizes=(1, 2, 3), metrics=("rest",)):
    """The results of a run that has accuracies for three models, and has scored none."""
    specs = specs or [ModelSpec(name, name, "module") for name in "abc"]
    ledger = Ledger({}, {"tables": ["agreement"]}, resolve_metrics(metrics), targets)
    ledger.add_hub("mine", specs)
    ledger.manifest["models"]["mine"] = {
        name: {"parameters": size} for name, size in zip("abc", sizes, strict=True)
    }
    wide = pd.DataFrame(truth, pd.Index(list("abc"), name="model"))
    ledger.add_ground_truth("mine", wide.reset_index().melt("model", None, "target", "accuracy").dropna())
    return ledger.results()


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
    truth = {"CIFAR-10": [1, 2, 3], "cars": [30, 20, 10], "partly": [1, np.nan, 3]}
    results = judged(truth, ["cifar10"])
    assert results.manifest["baselines"]["mine"]["fixed_ranking"] == {"cifar10": {"a": 3, "b": 2, "c": 1}}
    assert results.agreement.set_index("metric").loc["fixed_ranking", "tau_w"] == -1


def test_an_imagenet_accuracy_is_replayed_and_only_of_the_published_weights(tmp_path):
    specs = [
        ModelSpec("a", "a", "timm", "resnet18.a1_in1k"),
        ModelSpec("b", "b", "timm", "resnet50.a1_in1k"),
        ModelSpec("c", "c", "timm", "resnet50.a1_in1k", repo="someone/detector"),
    ]
    results = judged({"birds": [60, 70, 90]}, ["birds"], specs, sizes=(5, 5, 5))
    row = results.agreement.set_index("metric").loc["imagenet_accuracy"]
    assert list(row[["origin", "models", "tau_w", "regret"]]) == ["replayed", 2, 1, 0]
    text = write_report(results, tmp_path)
    assert "ImageNet accuracy rests on as few as 2 of mine's 3 models" in text
    assert "3 models tie on size" in text


def test_a_users_metric_keeps_a_baselines_name():
    def chance(features):
        return 0

    results = judged({"birds": [60, 90, 75]}, ["birds"], metrics=[chance])
    assert list(results.agreement["metric"]) == ["parameter_count"]


def test_without_ground_truth_no_library_is_asked(monkeypatch):
    monkeypatch.setattr("rest_repro.ranking._ledger._facts", lambda *_: pytest.fail("gathered facts"))
    assert judged({"cars": [60, 90, 75]}, ["birds"]).agreement.empty


def test_every_shipped_timm_accuracy_is_of_a_built_in_model():
    names = {entry["model"] for hub in ("small", "vit") for entry in read_preset("hub", hub)["models"]}
    assert {f"timm:{name}" for name in published.timm_accuracies()} <= names
