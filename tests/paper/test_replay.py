from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import weightedtau

from rest_repro import published, report
from rest_repro._errors import InputError
from rest_repro._presets import preset_names, read_preset
from rest_repro._records import Settings
from rest_repro.analysis import published_rows
from rest_repro.metrics import METRICS

TARGETS = list(published.TARGET_LABELS)
RELEASED = Settings(
    labelled_samples=None, source="mini_imagenet", preprocess="squash", samples=200, shift="signed"
)
BENCHMARK = Settings(labelled_samples=None, source="mini_imagenet", preprocess="crop")
BASELINES = ["logme", "etran", "etran_energy", "sfda"]


def taus(hub, metrics, *variants, references=(), targets=TARGETS):
    rows = published_rows(hub, targets, metrics, variants, references)["agreement"]
    return {(row["metric"], row["target"]): row["tau_w"] for row in rows if row["origin"] == "replayed"}


@pytest.mark.parametrize("shift", ["signed", "absolute"])
def test_table_1_follows_from_the_stable_ranks(shift):
    expected = {("rest", "cifar10"): 0.9214, ("rest", "cifar100"): 0.8727}
    assert taus("cnn_released", ["rest"], replace(RELEASED, shift=shift)) == pytest.approx(expected, abs=5e-5)


def test_replayed_agreement_is_that_of_the_replayed_scores():
    rows = published_rows("cnn_released", ["cifar10"], ["rest"], [replace(RELEASED, alpha=0.9)], [])
    scores = pd.DataFrame(rows["scores"]).merge(published.finetune_accuracy())
    (agreement,) = rows["agreement"]
    assert agreement["tau_w"] == pytest.approx(weightedtau(scores["score"], scores["accuracy"]).statistic)
    assert agreement["models"] == len(rows["components"]) == 10


@pytest.mark.parametrize(("alpha", "mean"), [(0.43, 0.697), (0.51, 0.506), (0.6, 0.173)])
def test_zero_shot_covers_every_target_whatever_the_images(alpha, mean):
    found = taus("cnn_released", ["rest"], Settings(labelled_samples=None, alpha=alpha, gamma=0))
    assert len(found) == 11
    assert np.mean(list(found.values())) == pytest.approx(mean, abs=5e-4)


def test_without_the_source_term():
    found = taus("cnn_released", ["rest"], replace(RELEASED, source="none"))
    assert list(found.values()) == pytest.approx([0.937, 0.873], abs=5e-4)


@pytest.mark.parametrize("change", [{"source": "photos"}, {"preprocess": "crop"}, {"samples": 100}])
def test_other_images_are_not_replayed(change):
    assert taus("cnn_released", ["rest"], replace(RELEASED, **change)) == {}


def test_two_for_each_class_is_the_recorded_size_on_cifar100_alone():
    assert list(taus("cnn_released", ["rest"], replace(RELEASED, samples=None))) == [("rest", "cifar100")]


def test_records_belong_to_their_own_hub():
    assert taus("cnn", ["rest"], RELEASED, Settings(labelled_samples=None, gamma=0)) == {}
    assert taus("cnn_released", BASELINES, BENCHMARK) == {}
    rows = published_rows("small", TARGETS, list(METRICS), [BENCHMARK], list(published.REFERENCES))
    assert not any(rows.values())


def test_three_baseline_cells_replay_on_the_whole_split_only():
    expected = {
        ("etran", "cifar100"): 0.900,
        ("etran_energy", "cifar100"): 0.572,
        ("logme", "aircraft"): 0.557,
    }
    assert taus("cnn", BASELINES, BENCHMARK) == pytest.approx(expected, abs=5e-4)
    for change in ({"labelled_per_class": 2}, {"labelled_samples": 500}, {"preprocess": "native"}):
        assert taus("cnn", BASELINES, replace(BENCHMARK, **change)) == {}


def test_seeds_do_not_multiply_a_record():
    rows = published_rows("cnn_released", TARGETS, ["rest"], [RELEASED, replace(RELEASED, seed=1)], [])
    assert len(rows["agreement"]) == 2


def test_printed_baselines_are_not_set_beside_the_ten_model_hub():
    rows = published_rows("cnn_released", TARGETS, ["rest", "leep"], [RELEASED], ["rest_table1"])["agreement"]
    assert {row["metric"] for row in rows if row["origin"] == "reported"} == {"rest"}


def test_a_mistyped_reference_is_refused():
    with pytest.raises(InputError, match=r"Did you mean .*rest_table1"):
        published_rows("cnn", TARGETS, ["rest"], [BENCHMARK], ["rest_tabel1"])


@pytest.mark.parametrize("hub", ["cnn", "cnn_released", "ssl", "vit"])
def test_every_hub_entry_has_published_accuracies(hub):
    names = [model["name"] for model in read_preset("hub", hub)["models"]]
    assert sorted(names) == sorted(published.hub_accuracy(hub).dropna().index)


@pytest.mark.parametrize("name", preset_names("experiment"))
def test_an_overlay_names_what_exists_and_has_its_page(name, pytestconfig):
    preset = read_preset("experiment", name)
    experiment = preset["experiment"]
    assert experiment["name"] == name
    assert set(experiment["tables"]) <= set(report.TABLES)
    assert set(experiment["figures"]) <= set(report.FIGURES)
    assert set(experiment.get("references", ())) <= set(published.REFERENCES)
    assert set(preset.get("metrics", {}).get("names", ())) <= set(METRICS)
    root = pytestconfig.rootpath
    # An overlay's second line names its page.
    page = (root / "conf" / "experiment" / f"{name}.yaml").read_text("utf-8").splitlines()[1]
    assert f"+experiment={name}" in (root / page.removeprefix("# ")).read_text("utf-8")
