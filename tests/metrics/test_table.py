"""Finding metrics by name, and plugging in one's own."""

from functools import partial

import numpy as np
import pytest
from toys import ARCHITECTURES, class_folders, save_checkpoint

import rest_repro
from rest_repro import metrics
from rest_repro._errors import InputError
from rest_repro._records import Evidence, Features, Settings
from rest_repro.metrics import METRICS, resolve_metrics


def names(wanted):
    return [metric.name for metric in resolve_metrics(wanted)]


@pytest.fixture
def run(card):
    """A user's function on a small sample."""
    evidence = Evidence(card, data=Features(np.ones((3, 4)), np.ones((3, 2))), labels=np.array([0, 1, 1]))
    return lambda function: resolve_metrics([function])[0].measure(evidence, Settings())["score"]


def test_every_public_metric_is_in_the_table():
    assert set(metrics.__all__) - set(METRICS) == {"stable_rank"}


def test_needs():
    assert METRICS["leep"].needs == {"logits", "labels"}
    assert METRICS["ncti"].needs == {"features", "labels"}
    label_free = {name for name, metric in METRICS.items() if "labels" not in metric.needs}
    assert label_free >= {"rest", "rankme", "etran_energy"}


def test_names_keep_their_order_without_repeats():
    assert names(["KNN", " LogME", "core", "knn", metrics.leep]) == ["knn", "logme", "rest", "leep", "sfda"]
    assert names("All") == ["rest", *list(METRICS)[1:]]


def test_a_mistyped_name_is_refused_with_the_nearest():
    with pytest.raises(InputError, match="Did you mean logme"):
        resolve_metrics(["rest", "log-me"])
    with pytest.raises(InputError, match="a name or a function"):
        resolve_metrics([3])


def test_settings_reach_the_functions(blobs, measure):
    features, labels = blobs()
    score = measure("nleep", features, labels, seed=3, logarithm=False)["score"]
    assert score == metrics.nleep(features, labels, seed=3, logarithm=False)
    assert score != metrics.nleep(features, labels, logarithm=False)


def test_missing_evidence_is_named(card):
    evidence = Evidence(card, data=Features(np.eye(3), None))
    with pytest.raises(InputError, match="LogME needs labelled images"):
        METRICS["logme"].measure(evidence, Settings())
    with pytest.raises(InputError, match="trained head"):
        resolve_metrics([lambda logits: 0])[0].measure(evidence, Settings())


def test_own_metric_gets_what_its_parameters_name(run):
    def mine(labels, /, scale=10, *extra, logits, **options):
        return scale * labels.sum() + logits.shape[1]

    (metric,) = resolve_metrics([mine, mine])
    assert (metric.name, metric.needs, metric.is_cached) == ("mine", {"labels", "logits"}, False)
    assert run(mine) == 22
    assert run(partial(mine, scale=100)) == 202
    assert metric.combine([{"score": 2}, {"score": 1}], Settings()).tolist() == [2, 1]


def test_own_metrics_never_take_another_metrics_name():
    def logme(features):
        return 0

    class Width:
        def __call__(self, features):
            return features.shape[1]

    def ridge(features):
        return 0

    wanted = [logme, "logme", ridge, lambda features: 1, lambda features: 2, Width()]
    assert names(wanted) == ["logme_2", "logme", "ridge_2", "custom", "custom_2", "Width"]


@pytest.mark.parametrize(
    ("function", "cause"), [(lambda features, y: 0, "asks for 'y'"), (lambda: 0, "no input"), (max, "'max'")]
)
def test_own_metric_with_unusable_parameters_is_refused_at_once(function, cause):
    with pytest.raises(InputError, match=cause):
        resolve_metrics([function])


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda features: np.nan, "finite"),
        (lambda features: "0.5", "one number"),
        (lambda features: None, "one number"),
        (lambda features: features, "12 values"),
        (lambda features: 1 / 0, "ZeroDivisionError"),
        (lambda features: features.fill(0), "read-only"),
        (lambda labels: labels.sort(), "read-only"),
    ],
)
def test_own_metric_that_misbehaves_is_named(run, function, cause):
    with pytest.raises(InputError, match=f"'custom'.*{cause}"):
        run(function)


def test_own_metric_keeps_its_scores_under_the_name_of_any_column(tmp_path):
    models = [save_checkpoint(name, tmp_path / f"{name}.safetensors") for name in list(ARCHITECTURES)[:2]]
    images = class_folders(tmp_path / "shapes")
    columns = rest_repro.rank(images, models, metrics="rankme", resamples=0).to_dataframe().columns
    functions = {column: lambda features: features.std() for column in columns}
    for column, function in functions.items():
        function.__name__ = column
    table = rest_repro.rank(images, models, metrics=list(functions.values()), resamples=0).to_dataframe()
    assert table["rank"].tolist() == [1, 2]
    for column in columns:
        assert table[f"{column}_2" if f"{column}_2" in table else column].equals(table["rank_2"])


def test_no_metric_at_all_is_refused():
    with pytest.raises(InputError, match="No metric was given"):
        resolve_metrics([])
