"""Every metric against tests/cases, whose values come mostly from the methods' reference code."""

import numpy as np
import pytest

from rest_repro import metrics
from rest_repro.metrics import _linalg

pytestmark = pytest.mark.filterwarnings("ignore::rest_repro._errors.ScoreWarning")

KEYS = {
    "leep": "leep",
    "nce": "nce",
    "logme": "logme_corrected",
    "sfda": "sfda",
    "hscore": "hscore",
    "hscore_shrinkage": "hscore_shrinkage",
    "transrate": "transrate_authors",
    "gbc": "gbc_spherical",
    "parc": "parc_exact_pca",
    "pactran": "pactran_converged",
    "etran_energy": "etran_energy",
    "etran_cls": "etran_cls",
    "rankme": "rankme",
    "knn": "knn_loo_1",
    "lead": "lead_third_party",
}
LEFT_OUT = {("wide", "gbc"), ("tall", "lead")}  # the reference fails on the first; the second is slow
SHAPES = ("tall", "wide", "tall_dense")
ENTRIES = [(case, name) for case in SHAPES for name in KEYS if (case, name) not in LEFT_OUT]
ENTRIES += [pytest.param("tall", "lead", marks=pytest.mark.slow)]
ENTRIES += [("tall_dense_times_4", "sfda"), ("tall_dense_times_4", "etran_cls")]


def close_to(entry):
    return pytest.approx(entry.get("value_with_our_extension", entry["value"]), rel=entry.get("rtol", 1e-7))


def score(name, case):
    if name in ("rankme", "etran_energy"):
        return getattr(metrics, name)(case.features)
    return getattr(metrics, name)(case.logits if name in ("leep", "nce") else case.features, case.labels)


@pytest.fixture
def hub(cases):
    columns = ((0, 70), (14, 90), (28, 98), (0, 98))
    return [cases["tall_dense"].features[:, start:stop] for start, stop in columns]


@pytest.mark.parametrize(("case", "name"), ENTRIES)
def test_score(cases, expected, case, name):
    result = score(name, cases[case])
    assert type(result) is float
    assert result == close_to(expected["metrics"][case][KEYS[name]])


@pytest.mark.parametrize("name", [name for name in KEYS if name != "lead"])
def test_score_in_many_blocks(cases, expected, monkeypatch, name):
    monkeypatch.setattr(_linalg, "BLOCK_VALUES", 9000)
    assert score(name, cases["tall"]) == close_to(expected["metrics"]["tall"][KEYS[name]])


@pytest.mark.parametrize("case", SHAPES)
def test_leep_without_the_logarithm(cases, expected, case):
    result = metrics.leep(cases[case].logits, cases[case].labels, logarithm=False)
    assert result == close_to(expected["metrics"][case]["leep_no_log"])


@pytest.mark.parametrize("case", SHAPES)
@pytest.mark.parametrize(("key", "logarithm"), [("nleep", True), ("nleep_no_log", False)])
def test_nleep(cases, expected, case, key, logarithm):
    entry = expected["metrics"][case][key]
    result = metrics.nleep(cases[case].features, cases[case].labels, logarithm=logarithm)
    assert result == pytest.approx(entry["mean"], abs=3 * entry["std"])


@pytest.mark.parametrize("case", ["tall", "tall_dense", "tall_dense_times_4"])
def test_ncti_parts(cases, expected, measure, case):
    parts = measure("ncti", cases[case].features, cases[case].labels)
    assert parts == {
        name: close_to(expected["metrics"][case][f"ncti_{name}"]) for name in ("seli", "ncc", "vc")
    }


@pytest.mark.parametrize("name", ["etran", "ncti", "sfda_com"])
def test_hub_scores(cases, expected, hub, name):
    entry = expected["metrics"]["hub"][name]
    result = getattr(metrics, name)(hub, cases["tall"].labels)
    np.testing.assert_allclose(result, entry["value"], rtol=0, atol=entry["atol"])
