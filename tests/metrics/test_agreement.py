import itertools

import numpy as np
import pytest
from scipy import stats

from rest_repro import agreement
from rest_repro._errors import InputError
from rest_repro._records import AGREEMENT_MEASURES

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("levels", [3, 1000])
@pytest.mark.parametrize("models", [2, 5, 11, 140])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(agreement.weighted_tau, stats.weightedtau), (agreement.kendall_tau, stats.kendalltau)],
)
def test_taus_equal_scipy_with_ties_and_leading_axes(ours, theirs, models, levels):
    generator = np.random.default_rng(models)
    scores, accuracies = (generator.integers(levels, size=(*shape, models)) for shape in ((5, 4), (4,)))
    taus = ours(scores, accuracies)
    with np.errstate(invalid="ignore"):
        loop = [[theirs(*pair).statistic for pair in zip(cell, accuracies, strict=True)] for cell in scores]
    np.testing.assert_allclose(taus, loop, rtol=0, atol=1e-12)
    np.testing.assert_allclose(ours(scores[1, 2], accuracies[2]), taus[1, 2])


def test_pearson_at_any_scale():
    scores, accuracies = np.random.default_rng(0).normal(size=(2, 9))
    plain = stats.pearsonr(scores, accuracies).statistic
    assert agreement.pearson(scores, accuracies) == pytest.approx(plain)
    assert agreement.pearson(1e-200 * scores, accuracies) == pytest.approx(plain)


def test_weighted_pearson_counts_the_top_model_most():
    scores, accuracies, weights = [0.3, 0.9, 0.1, 0.4], [80, 85, 83, 70], [2, 4, 1, 3]
    repeated = stats.pearsonr(np.repeat(scores, weights), np.repeat(accuracies, weights)).statistic
    assert agreement.weighted_pearson(scores, accuracies) == pytest.approx(repeated)


@pytest.mark.parametrize("k", range(1, 8))
def test_top_k_measures_average_over_the_ways_to_break_ties(k):
    scores, accuracies = np.array([2, 1, 1, 1, 1, 0]), np.array([70, 60, 90, 75, 80, 95])
    orders = itertools.permutations(range(6))
    best = np.mean([accuracies[sorted(order, key=lambda m: -scores[m])[:k]].max() for order in orders])
    assert agreement.relative_accuracy(scores, accuracies, k) == pytest.approx(best / 95)
    assert agreement.regret(scores, accuracies, k) == pytest.approx(95 - best)


def test_the_order_of_models_never_matters():
    scores, accuracies = np.array([1, 1, 0, 2, 2, 1]), np.array([70, 60, 90, 75, 70, 95])
    measures = agreement.all_measures(scores, accuracies)
    assert tuple(measures) == AGREEMENT_MEASURES
    assert all(type(value) is float for value in measures.values())
    assert agreement.all_measures(scores[::-1], accuracies[::-1]) == pytest.approx(measures)


@pytest.mark.parametrize(
    ("scores", "accuracies", "defined"),
    [
        ([], [], {}),
        ([1], [80], {"rel_at_1": 1, "rel_at_3": 1, "regret": 0}),
        ([0.1, 0.1, 0.1], [40, 60, 80], {"rel_at_1": 0.75, "rel_at_3": 1, "regret": 20}),
        ([1, 2, 3], [0, 0, 0], {"regret": 0}),
        ([1, np.nan, 3], [40, 60, 80], {}),
        ([1, 2, 3], [40, None, 80], {}),
        ([-np.inf, 2, 3], [40, 60, 80], {"tau_w": 1, "tau": 1, "rel_at_1": 1, "rel_at_3": 1, "regret": 0}),
    ],
)
def test_undefined_measures_are_nan_without_a_warning(scores, accuracies, defined):
    measures = agreement.all_measures(scores, accuracies)
    assert {name: value for name, value in measures.items() if not np.isnan(value)} == pytest.approx(defined)


def test_fixed_ranking_is_the_mean_rank_on_the_other_targets():
    accuracies = [[90, 50, 1], [80, 50, 2], [70, 60, 3]]
    assert agreement.fixed_ranking(accuracies).tolist() == [[1.25, 2, 2.25], [1.75, 2, 1.75], [3, 2, 2]]


@pytest.mark.parametrize("accuracies", [[60, 70, 90, 75], [90, 60, 60, 60], [90, 90, 60, 70]])
def test_chance_is_the_mean_over_every_order(accuracies):
    every = [agreement.all_measures(order, accuracies) for order in itertools.permutations(range(4))]
    expected = {name: np.mean([one[name] for one in every]) for name in AGREEMENT_MEASURES}
    assert agreement.random_measures(accuracies) == pytest.approx(
        expected | {"pearson_w": np.nan}, nan_ok=True
    )


def test_chance_with_many_tied_models_is_near_the_exact_mean():
    accuracies = [9, 9, 9, 9, 9, 9, 2, 1]
    exact = agreement.weighted_tau(list(itertools.permutations(range(8))), accuracies).mean()
    assert abs(exact) > 0.01
    assert agreement.random_measures(accuracies)["tau_w"] == pytest.approx(exact, abs=0.005)


@pytest.mark.parametrize("count", [2, 5, 8])
def test_a_mean_interval_is_students(count):
    values = np.random.default_rng(count).normal(size=count)
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.9)
    assert agreement.mean_interval(values, 0.9) == pytest.approx((values.mean(), *expected))


@pytest.mark.parametrize(
    ("values", "expected"),
    [([], [np.nan] * 3), ([2], [2, np.nan, np.nan]), ([2, 2], [2, 2, 2]), ([1, np.nan, 3], [np.nan] * 3)],
)
def test_a_mean_interval_hides_no_missing_value(values, expected):
    assert agreement.mean_interval(values) == pytest.approx(expected, nan_ok=True)


def test_pairwise_tau_stays_within_groups_and_passes_over_ties():
    up, down, flat = [1, 2, 3], [3, 2, 1], [1, 1, 1]
    assert agreement.mean_pairwise_tau([up, up, down, flat]) == pytest.approx(-1 / 3)
    assert agreement.mean_pairwise_tau([[up, up], [down, down]]) == 1
    assert np.isnan(agreement.mean_pairwise_tau([up]))


def test_random_interval_covers_its_level_of_all_rankings():
    low, high = agreement.random_tau_interval(7, level=0.9)
    taus = agreement.weighted_tau(list(itertools.permutations(range(7))), range(7))
    assert np.mean((low <= taus) & (taus <= high)) == pytest.approx(0.9, abs=0.015)
    assert agreement.random_tau_interval(7, level=0.9) == (low, high)
    assert agreement.random_tau_interval(2) == pytest.approx((-1, 1))
    assert np.isnan(agreement.random_tau_interval(1)).all()


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (agreement.weighted_tau, ([1, 2, 3], [1, 2]), "each model"),
        (agreement.weighted_tau, (np.ones((2, 3)), np.ones((4, 3))), "each model"),
        (agreement.kendall_tau, (1, 1), "each model"),
        (agreement.pearson, (np.ones((2, 3)), np.ones(3)), "one ranking"),
        (agreement.pearson, (["a", "b"], [1, 2]), "must be numbers"),
        (agreement.relative_accuracy, ([1, 2], [1, 2], 0), "at least 1"),
        (agreement.fixed_ranking, ([[1], [2]],), "two or more targets"),
        (agreement.fixed_ranking, ([[1, np.nan], [2, 3]],), "every accuracy"),
        (agreement.random_tau_interval, (5, 95), "between 0 and 1"),
        (agreement.mean_interval, ([1, 2], 95), "between 0 and 1"),
        (agreement.mean_interval, (np.ones((2, 3)),), "one value for each target"),
        (agreement.mean_pairwise_tau, ([1, 2],), "table of rankings"),
    ],
)
def test_bad_input_is_refused(function, arguments, cause):
    with pytest.raises(InputError, match=cause):
        function(*arguments)
