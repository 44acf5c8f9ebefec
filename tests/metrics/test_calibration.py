"""Calibration recovers known probabilities, and changes no order."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from rest_repro.metrics import calibration


def calibrated(outputs, targets, task, weights=None):
    scale, shift = calibration(outputs, targets, task, np.ones(len(outputs)) if weights is None else weights)
    assert (scale > 0).all()
    return outputs * scale + shift


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scale", [0.05, 1, 30])
def test_one_temperature_recovers_the_true_logits(seed, scale):
    generator = np.random.default_rng(seed)
    logits = 2 * generator.normal(size=(4000, 5))
    targets = (logits + generator.gumbel(size=logits.shape)).argmax(1)[:, None] == np.arange(5)
    np.testing.assert_allclose(calibrated(scale * logits, targets, "classification"), logits, rtol=0.07)


def test_each_label_gets_its_own_line():
    generator = np.random.default_rng(0)
    logits = 2 * generator.normal(size=(6000, 3)) + [0, -4, 2]
    targets = generator.random(logits.shape) < expit(logits)
    found = calibrated(logits * [0.1, 0.02, 5] + [0.5, 0.1, -3], targets, "multilabel")
    assert np.abs(expit(found) - expit(logits)).mean(axis=0).max() < 0.02


@pytest.mark.parametrize(("count", "most"), [(10, 0.93), (1000, 0.9995)])
def test_no_mistake_in_a_few_images_is_not_certainty(count, most):
    targets = (np.arange(count) % 2)[:, None] == np.arange(2)
    confidence = softmax(calibrated(targets * 1.0, targets, "classification"), axis=1).max(axis=1)
    assert 0.9 * most < confidence.mean() < most


def test_outputs_that_say_nothing_give_the_base_rates_and_keep_their_order():
    generator = np.random.default_rng(0)
    targets = generator.random((500, 3)) < [0.1, 0.5, 0]
    outputs = np.column_stack([-1.0 * targets[:, 0], generator.normal(size=500), np.zeros(500)])
    assert expit(calibrated(outputs, targets, "multilabel")).mean(0) == pytest.approx(
        targets.mean(0), abs=0.01
    )


def test_an_image_counts_as_often_as_it_occurs():
    right = np.arange(400) < 200
    targets, outputs = np.column_stack([right, ~right]), np.tile([1.0, 0.0], (400, 1))
    found = calibrated(outputs, targets, "classification", np.where(right, 9.0, 1.0))
    assert softmax(found, axis=1)[0, 0] == pytest.approx(0.9, abs=0.01)
