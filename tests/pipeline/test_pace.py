"""Giving up on a deadline, by a made-up clock."""

import math

import pytest

from rest_repro.features._pace import Pace


def stopped_at(seconds_by_batch, deadline):
    """The moment at which it gives up on these batches of four images, or None."""
    now = 0
    pace = Pace(4 * len(seconds_by_batch), deadline, lambda: now)
    for seconds in seconds_by_batch:
        now += seconds
        if pace.is_late(4):
            return now
    return None


def test_a_network_that_is_far_too_slow_gives_up_long_before_the_deadline():
    assert stopped_at([1] * 100, deadline=50) == 5


@pytest.mark.parametrize("deadline", [110, math.inf])
def test_a_slow_start_is_no_reason_to_give_up(deadline):
    assert stopped_at([10] + [1] * 99, deadline) is None


def test_one_that_is_nearly_in_time_still_stops_by_the_deadline():
    assert 50 < stopped_at([1] * 100, deadline=90) <= 91
