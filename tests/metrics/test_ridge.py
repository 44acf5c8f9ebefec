"""Ridge, the head and its measures, each against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score, balanced_accuracy_score, r2_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.preprocessing import normalize

from rest_repro.metrics import fit_head, measure_for, ridge

TASKS = ("classification", "multilabel", "regression")


def problem(task, rows=48, width=9):
    generator = np.random.default_rng(0)
    features = generator.normal(1, size=(rows, width))
    noisy = features[:, :3] + generator.normal(size=(rows, 3))
    if task == "classification":
        return features, noisy.argmax(axis=1), np.eye(3)[noisy.argmax(axis=1)]
    if task == "multilabel":
        return features, (noisy > 1).astype(int), (noisy > 1).astype(float)
    return features, 50 * noisy[:, 0] + 7, (noisy[:, :1] - noisy[:, 0].mean()) / noisy[:, 0].std()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("width", [9, 90, 200])
@pytest.mark.parametrize("group_size", [1, 3, 16])
def test_ridge_equals_fitting_again_without_each_group(task, width, group_size):
    features, labels, targets = problem(task, width=width)
    groups = np.arange(len(labels)) // group_size
    fitted = cross_val_predict(Ridge(1), normalize(features), targets, groups=groups, cv=LeaveOneGroupOut())
    expected = -np.square(fitted.reshape(targets.shape) - targets).sum(axis=1).mean()
    assert ridge(features, labels, groups if group_size > 1 else None) == pytest.approx(expected)


def test_ridge_ignores_the_scale_of_each_row_and_of_the_numbers():
    features, numbers, _ = problem("regression")
    scales = np.logspace(-20, 20, len(features))[:, None]
    assert ridge(scales * features, 1e6 * numbers) == pytest.approx(ridge(features, numbers))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("width", [9, 90])
def test_the_head_is_scikit_learns_ridge_at_its_penalty(task, width):
    features, labels, targets = problem(task, width=width)
    targets = labels[:, None] if task == "regression" else targets
    weights = None
    if measure_for(labels, task).name == "balanced accuracy":
        weights = len(labels) / 3 / np.bincount(labels)[labels]
    fitted = fit_head(features, labels, task)
    centred = features - np.average(features, axis=0, weights=weights)
    scale = np.average(np.square(centred).sum(axis=1), weights=weights)
    expected = Ridge(fitted.penalty * scale).fit(features, targets, weights).predict(features + 1)
    np.testing.assert_allclose(fitted.head.outputs(features + 1), expected.reshape(targets.shape), atol=1e-8)


def test_the_heads_held_out_outputs_never_saw_their_own_group():
    generator = np.random.default_rng(0)
    parts = np.repeat(np.arange(60), 3)
    features, labels = generator.normal(size=(60, 200))[parts], (np.arange(60) % 2)[parts]
    hits = [
        (fit_head(features, labels, "classification", groups).held_out.argmax(axis=1) == labels).mean()
        for groups in (None, parts)
    ]
    assert hits[0] == 1
    assert hits[1] < 0.7


def test_the_measures_are_scikit_learns():
    generator = np.random.default_rng(0)
    outputs = generator.normal(size=(200, 3)).round(1)
    uneven, tags = generator.choice(3, 200, p=[0.8, 0.1, 0.1]), generator.random((200, 3)) < 0.3
    numbers = outputs[:, 0] + generator.normal(size=200)
    assert measure_for(uneven, "classification").value(outputs, uneven) == pytest.approx(
        100 * balanced_accuracy_score(uneven, outputs.argmax(axis=1))
    )
    assert measure_for(tags, "multilabel").value(outputs, tags) == pytest.approx(
        100 * average_precision_score(tags, outputs)
    )
    assert measure_for(numbers, "regression").value(outputs[:, :1], numbers) == pytest.approx(
        r2_score(numbers, outputs[:, 0])
    )
