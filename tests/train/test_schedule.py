"""Which models a budget fine-tunes, by a made-up clock."""

import pytest

from rest_repro.models import parse_models
from rest_repro.train._schedule import Prospect, Workload, schedule


def scheduled(milliseconds, budget, folds=3):
    """The names that are tried, and the time that is left. Each trial takes its passes and 120 steps."""
    specs = parse_models([f"timm:{name}" for name in milliseconds])
    prospects = [
        Prospect(spec, each / 1000, name.partition("#")[0])
        for spec, (name, each) in zip(specs, milliseconds.items(), strict=True)
    ]
    work, now, names = Workload(200, folds, 16, 0.0), 0.0, []
    trials = schedule(prospects, work, budget, lambda: now)
    for prospect, seconds in trials:
        now += work.passes_seconds(prospect) + min(seconds, 120 * work.step_seconds(prospect))
        names.append(list(milliseconds)[prospects.index(prospect)])
    return names, budget - now


def test_with_time_for_all_the_most_promising_is_first():
    assert scheduled({"resnet50": 50, "resnet18": 20}, 10_000)[0] == ["resnet50", "resnet18"]


def test_a_cheap_model_comes_before_a_better_one_that_would_get_few_steps():
    assert scheduled({"resnet50": 50, "resnet18": 2}, 150)[0] == ["resnet18"]


def test_a_model_is_tried_at_one_size_only():
    assert scheduled({"resnet18": 20, "resnet18#size=112": 5}, 10_000)[0] == ["resnet18"]


def test_nothing_is_tried_that_would_get_too_few_steps():
    assert scheduled({"resnet50": 50, "resnet18": 20}, 60) == ([], 60)


@pytest.mark.parametrize(("folds", "share"), [(3, 2 / 5), (1, 2 / 3)])
def test_time_is_left_for_twice_a_folds_steps(folds, share):
    names, left = scheduled({"resnet18": 10}, 200, folds)
    assert names
    assert left == pytest.approx(200 * share)
