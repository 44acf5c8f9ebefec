"""Fine-tuning on held-out folds, and the head that is fitted afterwards."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import softmax
from toys import picture, small_network

from rest_repro import Embeddings
from rest_repro._errors import InputError
from rest_repro.features import ModelError
from rest_repro.metrics import PENALTIES
from rest_repro.scoring import measure_of
from rest_repro.train import _trainer, _tuned
from rest_repro.train._finetune import FineTuner
from rest_repro.train._folds import folds_of, rows_of, validate, validate_frozen
from rest_repro.train._frozen import FrozenModel
from rest_repro.train._labelled import labels_of, target_matrix
from rest_repro.train._tuned import finetune_on_all, try_finetuning


def frozen(labels, signal=0.0, **options):
    labels = np.asarray(labels)
    targets = np.eye(labels.max() + 1)[labels] if labels.ndim == 1 else labels
    features = np.random.default_rng(0).normal(size=(len(labels), 12))
    features[:, : targets.shape[1]] += signal * targets
    embeddings = Embeddings.from_arrays({"a": features}, labels, **options)
    return FrozenModel("a", embeddings, measure_of(embeddings.samples, "auto"))


@pytest.mark.parametrize(("images", "held_out"), [(60, [20] * 3), (600, [200] * 2), (1200, [300])])
def test_a_small_sample_is_held_out_whole_and_a_large_one_in_part(images, held_out):
    model = frozen(np.arange(images) % 2)
    folds = folds_of(model)
    assert [len(fold.held_out) for fold in folds] == held_out
    assert len(set(rows_of(folds))) == sum(held_out)
    for fold in folds:
        assert sorted(fold.train + fold.held_out) == list(range(images))
        assert labels_of(model.images)[fold.held_out].mean() == 0.5


def test_a_class_of_one_image_is_never_held_out():
    model = frozen([0, 1] * 15 + [2])
    assert np.bincount(labels_of(model.images)[rows_of(folds_of(model))]).tolist() == [15, 15]


def test_one_group_for_each_class_leaves_nothing_to_hold_out():
    with pytest.raises(InputError, match="groups"):
        folds_of(frozen([0, 1] * 15, groups=[0, 1] * 15))


@pytest.mark.parametrize("tie", ["groups", "near-copies"])
def test_no_fold_divides(learner_of, tie):
    numbers = np.arange(48)
    if tie == "groups":
        pixels, options = [picture(row, row // 2) for row in numbers], {"groups": (numbers // 2).tolist()}
    else:
        pixels, options = [np.asarray(picture(row // 2, row // 2)) // 2 + row % 2 for row in range(48)], {}
    model = learner_of(pixels, numbers // 2 % 3, **options).frozen
    pairs = np.array([int(name.rpartition("/")[2].removesuffix(".png")) for name in model.images.names]) // 2
    folds = folds_of(model)
    assert len(rows_of(folds)) == 48
    assert not any(set(pairs[fold.train]) & set(pairs[fold.held_out]) for fold in folds)


def test_a_backbone_that_memorises_gains_neither_accuracy_nor_confidence():
    model = frozen(np.arange(150) % 3)
    folds, plain = folds_of(model), model.features_in(model.embeddings)

    def memorised(rows):
        features = plain.copy()
        features[rows, :3] += 5 * target_matrix(model.images)[rows]
        return features

    validation = validate(model, folds, [memorised(fold.train) for fold in folds])
    assert validation.figure.value < 45
    assert validation.penalty > np.median(PENALTIES)
    head = validation.head_on(model, memorised(np.arange(150)))
    unseen = np.random.default_rng(1).normal(size=(200, 12))
    assert softmax(head.outputs(unseen), axis=1).max(axis=1).mean() < 0.5


def test_a_label_that_validation_lacks_is_still_predicted():
    labels = np.random.default_rng(1).random((1200, 2)) < [0.5, 0.03]
    model = frozen(labels, signal=8)
    (fold,) = folds_of(model)
    targets, features = target_matrix(model.images), model.features_in(model.embeddings)
    fold = replace(fold, held_out=[row for row in fold.held_out if not targets[row, 1]])
    predicted = validate_frozen(model, [fold]).head_on(model, features).outputs(features) > 0
    assert predicted[targets[:, 1], 1].mean() > 0.9
    assert (predicted == targets).mean() > 0.99


def test_the_last_head_has_the_penalty_and_calibration_of_unseen_images(tints, monkeypatch):
    runs, evaluate = [], FineTuner.evaluate

    def watch(self, run, sets):
        runs.append((set(run.train.names), evaluate(self, run, sets)))
        return runs[-1][1]

    monkeypatch.setattr(FineTuner, "evaluate", watch)
    folds, images = folds_of(tints.frozen), tints.frozen.images
    trial = try_finetuning(tints, folds, tints.frozen, 3)
    tuned = finetune_on_all(tints, trial, images, keep=False)
    *on_folds, (learnt, last) = runs
    for fold, (names, _) in zip(folds, on_folds, strict=True):
        assert set(images.names) - names == set(images.take(fold.held_out).names)
    assert (learnt, tuned.images) == (set(images.names), 30)
    unseen = validate(tints.frozen, folds, [result.outputs[0] for _, result in on_folds])
    np.testing.assert_allclose(tuned.head.weight, unseen.head_on(tints.frozen, last.outputs[0]).weight)


def test_a_fold_that_is_clearly_behind_ends_the_trial(tints, monkeypatch):
    runs, result = [], FineTuner.result

    def ruined(self, *arguments):
        runs.append(found := result(self, *arguments))
        return replace(found, outputs=[np.random.default_rng(0).normal(size=found.outputs[0].shape)])

    monkeypatch.setattr(FineTuner, "result", ruined)
    with pytest.raises(ModelError, match="significantly worse than its own linear head"):
        try_finetuning(tints, folds_of(tints.frozen), tints.frozen, 1)
    assert len(runs) < 3


@pytest.mark.parametrize("keep", [True, False])
def test_without_time_for_the_last_run_the_last_fold_s_backbone_serves(tints, monkeypatch, keep):
    for module in (_trainer, _tuned):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=iter(np.arange(0, 1, 1e-4)).__next__))
    trial = try_finetuning(tints, folds_of(tints.frozen), tints.frozen, 8, seconds=100)
    tuned = finetune_on_all(tints, trial, tints.frozen.images, keep=keep, until=-1)
    assert (tuned.images, tuned.steps) == (20, 8)
    np.testing.assert_allclose(tuned.head.weight, trial.last.head.weight, atol=1e-4)
    if keep:
        torch.testing.assert_close(tuned.network.state_dict(), trial.last.network.state_dict())


def surfaces(labels, seed):
    """Grey and alike: the second class has a faint dark spot, and the third a bright one."""
    generator, places = np.random.default_rng(seed), np.indices((32, 32))
    for label in labels:
        distances = np.square(places - generator.uniform(10, 22, (2, 1, 1))).sum(axis=0)
        grey = generator.normal(generator.normal(128, 5), 6, (32, 32))
        yield (grey + [0, -35, 35][label] * np.exp(-distances / 40)).astype(np.uint8)


@pytest.mark.parametrize("seed", range(4))
def test_very_uneven_look_alike_classes_do_not_fall_below_their_start(learner_of, seed):
    labels = np.repeat([0, 1, 2], [150, 18, 12])
    learner = learner_of(list(surfaces(labels, seed)), labels, small_network(seed, 16))
    assert learner.frozen.measure.name == "balanced accuracy"
    folds = folds_of(learner.frozen)
    start, trial = validate_frozen(learner.frozen, folds), try_finetuning(learner, folds, learner.frozen, 30)
    assert trial.validation.figure.value >= start.figure.value > 45
    assert not trial.slowed
