"""ReST, and what the other hub-wide metrics share with it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rest_repro import metrics
from rest_repro._errors import InputError, ScoreWarning
from rest_repro._records import COMPONENT_COLUMNS, Evidence, Features, Settings
from rest_repro.metrics import METRICS, rest_grid, standardised_components

pytestmark = pytest.mark.filterwarnings("error")

SOURCE = ["source_penultimate", "source_classifier"]
TARGET = ["target_penultimate", "target_classifier"]


@pytest.fixture
def hub(expected):
    """Four real models; the last has no head."""
    table = pd.DataFrame(list(expected["stable_ranks"]["models"].values()))
    for layer in ("penultimate", "classifier"):
        shapes = table.pop(f"weight_{layer}_shape").str
        table[f"weight_{layer}_rows"], table[f"weight_{layer}_cols"] = shapes[0], shapes[1]
    return table.assign(samples=20, penultimate_width=[512, 2048, 768, 384])


def z(values):
    return np.asarray((values - values.mean()) / values.std(ddof=0))


@pytest.mark.parametrize("shape", [(30, 7), (7, 30), (5, 4, 3, 3), (1, 9)])
def test_stable_rank_follows_the_singular_values(shape):
    matrix = np.random.default_rng(0).normal(1, size=shape).astype(np.float32)
    squares = np.linalg.svd(matrix.reshape(shape[0], -1).astype(float), compute_uv=False) ** 2
    assert metrics.stable_rank(matrix) == pytest.approx(squares.sum() / squares[0], rel=1e-8)


def test_stable_rank_of_zeros():
    assert metrics.stable_rank(np.zeros((3, 4))) == 0


@pytest.mark.parametrize(
    "form",
    [
        lambda table: table,
        lambda table: table.convert_dtypes().set_axis(list("dcba")),
        lambda table: {name: [pd.NA if pd.isna(x) else x for x in column] for name, column in table.items()},
    ],
)
def test_expected_scores(hub, form):
    np.testing.assert_allclose(metrics.rest(form(hub)), hub["rest"], atol=1e-3)


def test_components_are_z_scores_that_leave_out_a_missing_head(hub):
    terms, headed = standardised_components(hub, "signed"), hub[:3]
    np.testing.assert_allclose(terms[:, 0], z(hub.weight_penultimate / [512, 512, 768, 384]))
    np.testing.assert_allclose(terms[:3, 1], z(headed.weight_classifier / [512, 1000, 768]))
    np.testing.assert_allclose(terms[:, 2], z(hub.target_penultimate - hub.source_penultimate))
    np.testing.assert_allclose(terms[:3, 3], z(headed.target_classifier - headed.source_classifier))
    assert terms[3, 1] == terms[3, 3] == 0


def test_activations_are_normalised_by_the_smaller_side_and_need_no_source(hub):
    hub = hub.drop(columns=SOURCE).assign(samples=600, weight_classifier_rows=[10, 1000, 100, None])
    terms = standardised_components(hub, "absolute")
    np.testing.assert_allclose(terms[:, 2], z(hub.target_penultimate / [512, 600, 600, 384]))
    np.testing.assert_allclose(terms[:3, 3], z(hub.target_classifier[:3] / [10, 600, 100]))


def test_weights_alone_serve_only_gamma_zero(hub):
    weights = hub.filter(like="weight_")
    np.testing.assert_array_equal(metrics.rest(weights, gamma=0), metrics.rest(hub, gamma=0))
    assert not standardised_components(weights, "absolute")[:, 2:].any()
    with pytest.raises(InputError, match=r"target_penultimate.*gamma=0"):
        metrics.rest(weights)


def test_a_hub_without_heads(hub):
    headless = hub.drop(columns=hub.filter(like="classifier").columns)
    np.testing.assert_allclose(metrics.rest(headless, alpha=0.5), metrics.rest(hub, alpha=1) / 2)


def test_the_grid_holds_every_pair_of_weights(hub):
    alphas, gammas = [0, 0.3, 1], [0, 0.7]
    singly = [[metrics.rest(hub, alpha=a, gamma=g, shift="signed") for g in gammas] for a in alphas]
    np.testing.assert_array_equal(rest_grid(hub, alphas, gammas, "signed"), singly)


def test_round_off_is_no_spread(hub):
    twins = hub.iloc[[0, 0, 0]].copy()
    twins[SOURCE] = twins[TARGET].to_numpy()  # so the shifts are round-off and nothing else
    ranks = ["weight_penultimate", "weight_classifier", *TARGET]
    twins[ranks] *= 1 + 1e-6 * np.array([[1], [-1], [0]])
    assert not metrics.rest(twins).any()


def test_one_model_is_refused_and_two_warn(hub):
    with pytest.raises(InputError, match="at least two"):
        metrics.rest(hub[:1])
    with pytest.warns(ScoreWarning, match="two models"):
        np.testing.assert_allclose(metrics.rest(hub[:2], gamma=0), [1, -1])


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({}, {"alpha": 1.5}, "alpha"),
        ({}, {"gamma": np.nan}, "gamma"),
        ({}, {"shift": "singed"}, "Did you mean signed"),
        ({"samples": [20, 20]}, {}, "each of 4 models"),
        ({"samples": [0] * 4}, {}, "samples"),
        ({"source_penultimate": [2, None, 2, 2]}, {}, "source_penultimate.*model 1"),
        ({"weight_penultimate": [2, 2, np.nan, 2]}, {}, "weight_penultimate.*model 2"),
        ({"weight_classifier": [2, np.inf, 2, 2]}, {}, "infinite"),
        ({"target_penultimate": list("abcd")}, {}, "must hold numbers"),
    ],
)
def test_bad_components_are_refused(hub, change, options, cause):
    with pytest.raises(InputError, match=cause):
        metrics.rest({**hub, **change}, **options)


def test_measure_gives_every_column_and_nan_where_absent(card):
    target, source = Features(np.eye(4, 8), np.eye(4, 3)), Features(np.ones((4, 8)), np.ones((4, 3)))
    full = METRICS["rest"].measure(Evidence(card, target, source), Settings())
    assert list(full) == [*COMPONENT_COLUMNS, "samples"]
    assert list(full.values()) == pytest.approx([3, 2, 1, 1, 4, 3, 8, 72, 5, 8, 8, 4])
    bare = METRICS["rest"].measure(Evidence(replace(card, classifier=None)), Settings())
    assert bare.keys() == full.keys()
    assert [value for value in bare.values() if not np.isnan(value)] == [3, 8, 72]


def test_combine_follows_the_settings(hub):
    rows, options = hub.to_dict("records"), {"alpha": 0.2, "gamma": 0.9, "shift": "signed"}
    combine = METRICS["rest"].combine
    np.testing.assert_array_equal(combine(rows, Settings(**options)), metrics.rest(hub, **options))
    np.testing.assert_array_equal(combine(rows, Settings(k=0)), metrics.rest(hub, gamma=0))


@pytest.mark.parametrize("metric", [metrics.etran, metrics.ncti])
def test_scaling_across_the_hub_ties_models_that_differ_by_round_off(blobs, metric):
    features, labels = blobs()
    assert not metric([features, features.astype(np.float32), features * (1 + 1e-7)], labels).any()


@pytest.mark.parametrize("metric", [metrics.etran, metrics.ncti, metrics.sfda_com])
def test_hub_wide_metrics_need_several_models_of_the_same_samples(blobs, metric):
    features, labels = blobs()
    for hub, cause in (
        ([features], "at least two"),
        (features, "one feature matrix for each"),
        ([features, features[1:]], "Model 1: Give one label"),
    ):
        with pytest.raises(InputError, match=cause):
            metric(hub, labels)
