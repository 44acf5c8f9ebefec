"""The race alone, on made-up predictions and a made-up clock."""

import math
from dataclasses import replace

import numpy as np
import pytest

from rest_repro._errors import OutOfTimeError
from rest_repro.metrics import CrossValidation, figure_of, measure_for
from rest_repro.models import parse_models
from rest_repro.results import Entrant, Search
from rest_repro.search import prospects_of
from rest_repro.search._candidates import with_scouts, with_sizes
from rest_repro.search._race import Race, Trial, round_sizes

IMAGES = 400
LABELS = np.arange(IMAGES) % 2


def estimate_of(hits):
    """Of a head that is right on just these images."""
    labels, count = LABELS[: len(hits)], len(hits)
    outputs = np.eye(2)[np.where(hits, labels, 1 - labels)]
    figure = figure_of(
        measure_for(labels, "classification"), outputs, labels, np.ones(count), np.arange(count)
    )
    return CrossValidation(figure, None, 1, 1 - hits.mean(), {0: figure.value}, 0.9, [1 / count], 1.2, count)


class MadeUpRunner:
    """Each candidate has its own accuracy, and takes a second for a new image."""

    def __init__(self, accuracies, seed=0, fewest=0):
        generator = np.random.default_rng(seed)
        self.hits = {
            f"m{number}": generator.random(IMAGES) < share for number, share in enumerate(accuracies)
        }
        self.waiting, self.now, self.seen = iter(self.hits), 0.0, dict.fromkeys(self.hits, 0)
        self.fewest = fewest  # images that give an estimate

    def next_candidate(self, until):
        return next(self.waiting, None)

    def trial(self, name, images, until):
        done = min(images - self.seen[name], max(0, math.floor(min(until, 1e9) - self.now) + 1))
        self.now, self.seen[name] = self.now + done, self.seen[name] + done
        if self.seen[name] < images:
            raise OutOfTimeError
        return Trial(estimate_of(self.hits[name][:images]) if images >= self.fewest else None)


def raced(accuracies, deadline=math.inf, seed=0):
    runner = MadeUpRunner(accuracies, seed)
    race = Race(round_sizes(IMAGES, 4), runner, deadline, lambda: runner.now)
    race.run()
    return race, runner


@pytest.mark.parametrize(
    ("images", "classes", "sizes"),
    [(210, 7, [26, 52, 105, 210]), (600, 100, [300, 600]), (30, None, [30]), (2000, 1000, [2000])],
)
def test_rounds_double_from_at_least_two_images_a_class(images, classes, sizes):
    assert round_sizes(images, classes) == sizes


def test_the_best_of_a_thousand_is_found_with_a_tenth_of_the_images():
    race, runner = raced([*np.linspace(0.3, 0.7, 999), 0.95])
    assert race.order(IMAGES)[0] == "m999"
    assert runner.now < 0.1 * 1000 * IMAGES


def test_those_that_are_clearly_behind_get_no_more_images():
    _, runner = raced([0.1, 1, 0.1])
    assert runner.seen == {"m0": 25, "m1": IMAGES, "m2": 25}


@pytest.mark.parametrize("deadline", [30, 100, 1000, 5000])
def test_the_time_is_used_and_not_passed(deadline):
    race, runner = raced(np.random.default_rng(0).random(500), deadline)
    assert 0.5 * deadline < runner.now <= deadline + 1
    assert race.rounds


def test_selection_bias_is_what_picking_among_equals_gains_and_nothing_for_a_plain_leader():
    gains, allowed = [], []
    for seed in range(40):
        race, _ = raced(np.full(30, 0.7), seed=seed)
        best = race.rounds[IMAGES][race.order(IMAGES)[0]].estimate
        gains.append(best.figure.value - 70)
        allowed.append(race.selection_bias() * best.standard_error)
    assert np.mean(gains) > 2.5
    # These hits are independent, and the correction allows for those of cross-validation, which are not.
    assert np.mean(gains) < np.mean(allowed) < 1.5 * np.mean(gains)
    assert abs(raced([0.1, 1, 0.1])[0].selection_bias()) < 0.01


def test_a_round_that_says_nothing_drops_nobody():
    runner = MadeUpRunner([*np.linspace(0.1, 0.6, 8), 0.95], fewest=26)
    race = Race(round_sizes(IMAGES, 4), runner)
    race.run()
    assert len(race.rounds[50]) == 9
    assert race.order(max(race.rounds))[0] == "m8"


def test_after_closing_only_the_leader_goes_on():
    runner = MadeUpRunner([0.8, 0.85, 0.5])
    race = Race(round_sizes(IMAGES, 4), runner, 1000, lambda: runner.now, closing=200)
    race.run()
    leader, runner_up, _ = sorted(runner.seen.values(), reverse=True)
    assert leader == IMAGES
    assert 25 < runner_up < 100


def test_a_worse_model_does_not_win_because_the_leader_is_slow():
    class SlowLeader(MadeUpRunner):
        def trial(self, name, images, until):
            if name == "m0" and images > 50:
                raise OutOfTimeError
            return super().trial(name, images, until)

    race = Race(round_sizes(IMAGES, 4), SlowLeader([0.95, 0.8]))
    race.run()
    assert race.order(max(race.rounds)) == ["m0", "m1"]


def scouted(accuracies, failing=()):
    """The images that each candidate saw. m0, m2 and so on are the other sizes of m1, m3 and so on."""

    class Failing(MadeUpRunner):
        def trial(self, name, images, until):
            return None if name in failing else super().trial(name, images, until)

    runner = Failing(accuracies)
    scouts = {f"m{number}": f"m{number + 1}" for number in range(0, len(accuracies), 2)}
    Race(round_sizes(IMAGES, 4), runner, scouts=scouts).run()
    return list(runner.seen.values())


def test_only_the_better_half_of_the_models_is_tried_at_its_other_sizes():
    seen = scouted([0.5, 0.1, 1, 0.8] + [0.5, 0.1, 0.5, 0.8] * 4)
    assert [images > 0 for images in seen[::2]] == [False, True] * 5
    assert seen[2] == IMAGES


def test_a_model_that_fails_at_one_size_is_tried_at_the_others():
    assert scouted([1, 0.1] + [0.5, 0.7] * 9, failing=["m1"])[0] == IMAGES


@pytest.mark.parametrize(
    ("sizes", "scout"), [([224, 112, 160], "#size=160"), ([112, 224], ""), ([384, 224, 112], "")]
)
def test_the_middle_size_scouts_or_the_larger_of_two(sizes, scout):
    model = "timm:resnet18.a1_in1k"
    ordered, scouts = with_scouts(with_sizes(parse_models([model]), sizes))
    assert ordered[-1].name == model + scout
    assert scouts == {spec.name: model + scout for spec in ordered[:-1]}
    assert len(ordered) == len(sizes)


def test_less_squared_error_counts_for_more_than_a_lucky_hit():
    estimate = estimate_of(np.arange(25) % 4 > 0)
    lucky = estimate_of(np.arange(25) % 5 > 0)
    trials = {f"m{loss}": Trial(replace(estimate, loss=loss)) for loss in (3, 1, 2)}
    race = Race([25, 50], None, rounds={25: trials | {"lucky": Trial(replace(lucky, loss=4))}})
    assert race.order(25)[0] == "lucky"
    assert race.survivors(25) == ["m1", "m2"]


def test_a_race_of_one_round_closes_too():
    runner = MadeUpRunner(np.linspace(0.5, 0.9, 50))
    Race([30], runner, 240, lambda: runner.now, closing=150).run()
    assert 120 < runner.now <= 151


@pytest.mark.parametrize(
    ("count", "shrinks", "names"), [(1, True, ["a", "a#size=112"]), (None, False, ["a", "b"])]
)
def test_the_prospects_are_the_first_models_and_smaller_ones_unless_sizes_were_named(count, shrinks, names):
    full = {"a": "timm:resnet18.a1_in1k", "b": "timm:resnet50.a1_in1k"}
    entrants = [Entrant(full[name], 25, [50.0], finalist=False, behind=False, batched_ms=10) for name in "ba"]
    race = Search(2, [25], entrants, 0.0)
    found = prospects_of(race, parse_models(full.values()), [full["a"]], count, shrinks=shrinks)
    assert [one.spec.name for one in found] == [full[name[0]] + name[1:] for name in names]
