"""The race alone, on made-up losses and a made-up clock."""

import math

import numpy as np
import pytest

from rest_repro.search._race import Race, Trial, round_sizes

IMAGES = 400


class MadeUpRunner:
    """Each candidate loses its own amount on every image, and takes a second for a new one."""

    def __init__(self, losses, seed=0):
        generator = np.random.default_rng(seed)
        self.losses = {
            f"m{number}": loss + generator.normal(size=IMAGES) for number, loss in enumerate(losses)
        }
        self.waiting, self.now, self.seen = iter(self.losses), 0.0, dict.fromkeys(self.losses, 0)

    def next_candidate(self, until):
        return next(self.waiting, None)

    def trial(self, name, images, until):
        done = min(images - self.seen[name], max(0, math.floor(min(until, 1e9) - self.now) + 1))
        self.now, self.seen[name] = self.now + done, self.seen[name] + done
        return Trial(self.losses[name][:images], np.arange(images)) if self.seen[name] == images else None


def raced(losses, deadline=math.inf, seed=0):
    runner = MadeUpRunner(losses, seed)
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
    race, runner = raced([*np.linspace(2, 4, 999), 1])
    assert race.order(IMAGES)[0] == "m999"
    assert runner.now < 0.1 * 1000 * IMAGES


def test_those_that_are_clearly_behind_get_no_more_images():
    _, runner = raced([5, 0, 5])
    assert runner.seen == {"m0": 25, "m1": IMAGES, "m2": 25}


@pytest.mark.parametrize("deadline", [30, 100, 1000, 5000])
def test_the_time_is_used_and_not_passed(deadline):
    race, runner = raced(np.random.default_rng(0).random(500), deadline)
    assert 0.5 * deadline < runner.now <= deadline + 1
    assert race.rounds


def test_selection_bias_is_what_picking_among_equals_gains_and_nothing_for_a_plain_leader():
    gains, allowed = [], []
    for seed in range(40):
        race, runner = raced(np.zeros(30), seed=seed)
        gains.append(-runner.losses[race.order(IMAGES)[0]].mean() * IMAGES**0.5)
        allowed.append(race.selection_bias())
    assert np.mean(gains) > 1.2
    assert np.mean(allowed) == pytest.approx(np.mean(gains), abs=0.3)
    assert abs(raced([5, 0, 5])[0].selection_bias()) < 0.01


def test_a_round_that_says_nothing_drops_nobody():
    runner = MadeUpRunner(range(9, 0, -1))
    for losses in runner.losses.values():
        losses[:25] = 0
    race = Race(round_sizes(IMAGES, 4), runner)
    race.run()
    assert len(race.rounds[50]) == 9
    assert race.order(max(race.rounds))[0] == "m8"
