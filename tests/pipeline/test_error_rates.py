"""How often the intervals miss and the test errs, on many seeded problems whose truth is known."""

from itertools import combinations

import numpy as np
import pytest
from made_features import class_labels, estimates, judged, tag_features

from rest_repro.metrics import check_supervised, cross_validate, fit_head, measure_for
from rest_repro.scoring import Comparison

FRESH = 3000


def classes(sizes, signal):
    def make(generator, fresh):
        labels = class_labels(*([FRESH // len(sizes)] * len(sizes) if fresh else sizes))
        return tag_features(np.eye(len(sizes))[labels], signal, generator, 32), labels

    return make, "classification"


def rare_labels(generator, fresh):
    flags = np.zeros((1, 8))
    while not flags.any(axis=0).all():
        flags = (generator.random((FRESH if fresh else 200, 8)) < [0.4, 0.3, *[0.02] * 6]).astype(int)
    return tag_features(flags, 4, generator, 32), flags


def log_normal(generator, fresh):
    cause = generator.normal(size=(5 * FRESH if fresh else 200, 1))
    return tag_features(cause, 4, generator), np.exp(cause[:, 0])


PROBLEMS = {
    "even classes": classes([25] * 4, 1.5),
    "uneven classes": classes([100, 10, 10], 2),
    "two a class": classes([2] * 30, 4),
    "a long tail": classes([60, 60, *[2] * 8], 3),
    "rare labels": (rare_labels, "multilabel"),
    "log-normal targets": (log_normal, "regression"),
}


def cross_validated(features, labels, task):
    data = check_supervised(features, labels, None, task, "This test")
    measure = measure_for(data.labels, task)
    return cross_validate(data, measure, np.ones(len(labels))), measure


@pytest.mark.parametrize("problem", PROBLEMS)
def test_nine_intervals_in_ten_cover_what_the_head_reaches_on_new_images(problem):
    (make, task), generator, covered = PROBLEMS[problem], np.random.default_rng(0), 0
    (unseen, truth), widths = make(generator, fresh=True), []
    for _ in range(100):
        features, labels = make(generator, fresh=False)
        estimate, measure = cross_validated(features, labels, task)
        low, high = estimate.interval(measure)
        covered += low <= measure.value(fit_head(features, labels, task).head.outputs(unseen), truth) <= high
        widths.append(high - low)
    assert covered >= 90
    assert np.median(widths) < 0.75 * measure.perfect


@pytest.mark.parametrize(
    "sizes", [[30] * 3, [90, 10, 10], [40, 40, *[2] * 8]], ids=["even", "uneven", "tail"]
)
@pytest.mark.parametrize("signal", [0, 0.7, 2], ids=["shuffled labels", "weak", "good"])
def test_one_of_two_equal_models_is_seldom_called_better(sizes, signal):
    (make, task), generator = classes(sizes, signal), np.random.default_rng(1)
    models = [cross_validated(*make(generator, fresh=False), task) for _ in range(40)]
    pairs = combinations((estimate for estimate, _ in models), 2)
    assert np.mean([bool(Comparison({"a": a, "b": b}).behind(1)) for a, b in pairs]) <= 0.05
    if not signal:
        assert sum(estimate.is_above_chance(measure, 1) for estimate, measure in models) <= 2


@pytest.mark.parametrize("sizes", [[30] * 3, [90, 10, 10]], ids=["even", "uneven"])
def test_one_of_five_equal_models_seldom_beats_all_the_others(sizes):
    (make, task), generator = classes(sizes, 1), np.random.default_rng(2)
    models = [cross_validated(*make(generator, fresh=False), task)[0] for _ in range(60)]
    hubs = (Comparison({str(at): models[at] for at in generator.choice(60, 5, False)}) for _ in range(400))
    assert np.mean([len(hub.behind(1)) == 4 for hub in hubs]) <= 0.05


@pytest.mark.parametrize("options", [{}, {"metrics": "ridge"}], ids=["by the estimate", "by ridge"])
def test_the_best_of_thirty_equal_models_is_not_overrated(options):
    (make, task), generator, gaps = classes([32] * 3, 1.5), np.random.default_rng(0), []
    unseen, truth = make(generator, fresh=True)
    for _ in range(5):
        features = {f"m{number}": make(generator, fresh=False)[0] for number in range(30)}
        ranking = judged(features, labels := class_labels(32, 32, 32), **options)
        outputs = fit_head(features[ranking.recommended], labels, task).head.outputs(unseen)
        reached = 100 * (outputs.argmax(axis=1) == truth).mean()
        gaps.append(estimates(ranking)[ranking.recommended]["value"] - reached)
        assert "selection bias" in ranking.verdict
    assert abs(np.mean(gaps)) < 3


def test_a_plain_leader_and_a_plain_loser_keep_their_own_figures():
    generator, labels = np.random.default_rng(0), class_labels(60, 60)
    features = {
        name: tag_features(np.eye(2)[labels], signal, generator) for name, signal in (("a", 4), ("b", 0.5))
    }
    together = estimates(judged(features, labels))
    assert together == {name: estimates(judged({name: one}, labels))[name] for name, one in features.items()}
