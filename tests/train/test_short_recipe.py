"""The parts of the short recipe, and whole runs of it on tiny networks."""

import math
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook
from toys import load, small_network

from rest_repro._records import Geometry
from rest_repro.features import ModelError
from rest_repro.train import _rehearsal, _trainer
from rest_repro.train._batches import by_weight
from rest_repro.train._classifier import Classifier
from rest_repro.train._optimiser import RelativeAdam
from rest_repro.train._recipes import is_getting_worse
from rest_repro.train._symmetry import diagonal, mirror, symmetries_of, upside_down, with_flips

SIDES = np.arange(64) % 2


def noise(seed=0, shape=(64, 16, 16, 3)):
    return np.random.default_rng(seed).integers(0, 100, shape, dtype=np.uint8)


def arrows(pixels):
    """Half point left, and half right, so mirroring leaves the whole set as it is."""
    pixels, size = pixels.copy(), pixels.shape[1]
    rows, columns = np.indices((size, size))
    left = np.abs(rows - (size - 1) / 2) < columns / 2
    for image, side in zip(pixels, SIDES, strict=True):
        image[left[:, ::-1] if side else left] += 120
    return pixels


def symmetries(pixels, targets=None):
    def features_of(batch):
        flat = batch.reshape(len(batch), -1) / 255
        return np.tanh((flat - 0.3) @ np.random.default_rng(1).normal(size=(flat.shape[1], 32)) / 10)

    return symmetries_of(pixels, np.eye(2, dtype=bool)[SIDES] if targets is None else targets, features_of)


def test_textures_are_flipped_every_way_that_their_shape_allows():
    assert symmetries(noise()) == [mirror, upside_down, diagonal]
    assert symmetries(noise(shape=(64, 12, 16, 3))) == [mirror, upside_down]


@pytest.mark.parametrize("targets", [None, 1000.0 + SIDES[:, None]], ids=["classes", "regression"])
def test_left_and_right_arrows_are_not_mirrored(targets):
    assert symmetries(arrows(noise()), targets) == [upside_down]


def test_scenes_with_a_sky_are_not_turned_over():
    pixels = noise()
    pixels[:, :5] += 120
    assert symmetries(pixels) == [mirror]


@pytest.mark.parametrize(("flips", "views"), [([], 1), ([mirror], 2), ([mirror, upside_down, diagonal], 8)])
def test_the_flips_reach_every_view_and_no_other(flips, views):
    image, generator = Image.fromarray(noise()[0]), np.random.default_rng(0)
    augment = with_flips(lambda image, *_: np.asarray(image), flips)
    geometry = Geometry((16, 16), 16, "bicubic")
    assert len({augment(image, geometry, generator).tobytes() for _ in range(100)}) == views


@pytest.mark.parametrize("has_arrows", [False, True])
def test_a_run_mirrors_only_where_its_labels_allow(learner_of, monkeypatch, has_arrows):
    used, pixels = [], noise(shape=(64, 32, 32, 3))
    monkeypatch.setattr(_trainer, "with_flips", lambda augment, flips: used.extend(flips) or augment)
    learner = learner_of(arrows(pixels) if has_arrows else pixels, SIDES)
    learner.tuner().train(learner.run(range(64), 1, math.inf, ""))
    assert (mirror in used) != has_arrows


def test_a_flip_that_swaps_two_rare_classes_is_refused(learner_of, monkeypatch):
    used, pixels, labels = [], noise(shape=(600, 32, 32, 3)), np.repeat([0, 1, 2], [584, 8, 8])
    pixels[labels == 1, :, :8] += 120
    pixels[labels == 2, :, -8:] += 120
    monkeypatch.setattr(_trainer, "with_flips", lambda augment, flips: used.extend(flips) or augment)
    learner = learner_of(pixels, labels)
    learner.tuner().train(learner.run(range(600), 1, math.inf, ""))
    assert mirror not in used


def moves(tensor, gradients, optimiser_of):
    parameter = nn.Parameter(tensor.clone())
    optimiser = optimiser_of(parameter)
    for parameter.grad in gradients:
        optimiser.step()
    return parameter.detach() - tensor


def relative_adam(parameter):
    return RelativeAdam([{"params": [parameter], "lr": 0.01}], 0)


def test_a_filter_moves_in_proportion_to_its_size_and_keeps_its_mean():
    generator, sizes = torch.Generator().manual_seed(0), torch.tensor([0.01, 1, 100])
    filters = torch.randn(3, 4, 3, 3, generator=generator).sign() * sizes.view(3, 1, 1, 1)
    gradient = torch.randn(1, 4, 3, 3, generator=generator).add(1).expand(3, -1, -1, -1)
    shares = moves(filters, [gradient.clone()], relative_adam).flatten(1) / sizes[:, None]
    signs = gradient.sign().flatten(1)
    assert signs.mean() > 0.3
    torch.testing.assert_close(shares, -0.01 * (signs - signs.mean()), atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("tensor", [torch.zeros(4), torch.ones(4, 1, 1, 1)], ids=["zeros", "one weight each"])
def test_what_has_no_size_or_only_a_mean_still_moves(tensor):
    assert (moves(tensor, [torch.ones_like(tensor)], relative_adam) < 0).all()


def test_a_group_that_is_not_relative_gets_torch_s_adamw():
    tensor, *gradients = torch.randn(6, 3, 5, generator=torch.Generator().manual_seed(0))
    ours = moves(
        tensor, gradients, lambda p: RelativeAdam([{"params": [p], "lr": 0.1, "relative": False}], 0.2)
    )
    torch.testing.assert_close(
        ours, moves(tensor, gradients, lambda p: torch.optim.AdamW([p], 0.1, weight_decay=0.2))
    )


@pytest.mark.parametrize("seed", range(3))
def test_uneven_classes_are_sampled_by_weight_throughout_the_run(seed):
    labels = np.repeat([0, 1, 2], [180, 15, 5])
    weights = 1 / np.bincount(labels)[labels]
    order = by_weight(weights, 60, 16, [seed])
    assert order.shape == (60, 16)
    assert np.abs(np.bincount(order.ravel(), minlength=200) - 960 * weights / weights.sum()).max() < 1
    for quarter in order.reshape(4, -1):
        assert np.bincount(labels[quarter]) == pytest.approx([80, 80, 80], abs=15)
    assert (order == by_weight(weights, 60, 16, [seed])).all()
    assert (order != by_weight(weights, 60, 16, [seed + 1])).any()


@pytest.mark.parametrize(
    ("losses", "worse"),
    [
        ([0.4] * 8 + [0.9] * 16, True),
        ([0.4] * 8 + [0.9] * 15, False),  # too early to tell
        ([0.4] * 8 + [0.6] * 16, False),
        ([0.4] * 20 + [3.0] + [0.4] * 3, False),
        ([1.0] * 8 + [1.1] * 16, False),  # noise around the chance level
    ],
)
def test_only_a_lasting_rise_of_the_loss_is_getting_worse(losses, worse):
    assert is_getting_worse(losses, 1.0) == worse


@pytest.fixture
def rates():
    """The backbone's learning rate at every step."""
    taken = []
    with register_optimizer_step_pre_hook(
        lambda optimiser, *_: taken.append(optimiser.param_groups[0]["lr"])
    ):
        yield taken


@pytest.mark.parametrize("bad_runs", [0, 1, 2])
def test_a_run_that_gets_worse_is_begun_again_more_slowly_and_then_stopped(
    tints, monkeypatch, rates, bad_runs
):
    models, backward = [], _trainer.Trainer._backward

    def rising(self, model, *batch):
        if model not in models:
            models.append(model)
        return backward(self, model, *batch) + (len(model.losses) if len(models) <= bad_runs else 0)

    monkeypatch.setattr(_trainer.Trainer, "_backward", rising)
    result = tints.tuner().evaluate(tints.run(range(30), 30, math.inf, ""), [tints.frozen.images])
    assert len(rates) == [30, 24 + 30, 24 + 24][bad_runs]
    assert (result.slowed, result.diverged, result.steps) == [
        (False, False, 30),
        (True, False, 30),
        (False, True, 0),
    ][bad_runs]
    if bad_runs:
        assert rates[24:48] == pytest.approx(np.divide(rates[:24], 4))


def test_slow_steps_end_the_schedule_on_time(tints, monkeypatch, rates):
    monkeypatch.setattr(_trainer, "time", SimpleNamespace(monotonic=lambda: len(rates)))  # a second a step
    model = tints.tuner().train(tints.run(range(30), 1000, 10, ""))
    assert len(model.losses) == 10
    assert max(rates) == pytest.approx(3e-3)
    assert rates[-1] < max(rates) / 20


def test_a_stopped_run_resumes_to_the_same_weights(tints, few_steps, rates):
    def interrupt(*_):
        if len(rates) == 6 + 4:
            raise KeyboardInterrupt

    few_steps["checkpoint_seconds"] = 0
    run = tints.run(range(30), 6, math.inf, "")
    undisturbed, named = (
        tints.tuner().train(run),
        replace(tints, weights=replace(tints.weights, reusable=True)),
    )
    with register_optimizer_step_pre_hook(interrupt), pytest.raises(KeyboardInterrupt):
        named.tuner().train(run)
    for _ in ("resumed", "kept"):
        torch.testing.assert_close(
            named.tuner().train(run).state_dict(), undisturbed.state_dict(), rtol=0, atol=0
        )
    assert len(rates) == 6 + 4 + 3


def with_room_for(monkeypatch, images):
    """Returns the sizes that did not fit."""
    refused, features = [], Classifier.features

    def within_memory(self, pixels):
        if len(pixels) > images:
            refused.append(len(pixels))
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return features(self, pixels)

    monkeypatch.setattr(Classifier, "features", within_memory)
    return refused


@pytest.mark.parametrize("from_the_start", [True, False])
def test_fewer_images_at_once_give_the_same_result(tints, monkeypatch, from_the_start):
    run, sets, steps = tints.run(range(30), 6, math.inf, ""), [tints.frozen.images], count()
    roomy = tints.tuner().evaluate(run, sets)
    refused = [with_room_for(monkeypatch, 5)] if from_the_start else []

    def fill_memory(*_):
        if next(steps) == 2 and not refused:
            refused.append(with_room_for(monkeypatch, 5))

    with register_optimizer_step_pre_hook(fill_memory):
        halved = tints.tuner().evaluate(run, sets)
    assert refused == [[16, 8]]
    np.testing.assert_allclose(halved.outputs[0], roomy.outputs[0], atol=1e-4)
    assert halved.training_loss == pytest.approx(roomy.training_loss, rel=1e-3)


def test_no_room_for_one_image_is_an_error_with_a_remedy(tints, monkeypatch):
    tuner = tints.tuner()
    assert tuner.trainer
    with_room_for(monkeypatch, 0)
    with pytest.raises(ModelError, match=r"ran out of memory .* a smaller input size"):
        tuner.train(tints.run(range(30), 2, math.inf, ""))


def rehearse_on(monkeypatch, kind, error=1.0):
    """On a stand-in, which is the CPU but for the factor by which its first filters are wrong."""
    device, move = SimpleNamespace(type=kind), torch.Tensor.to

    def model_to(self, _):
        next(self.backbone.parameters()).data.mul_(error)
        return self

    monkeypatch.setattr(Classifier, "to", model_to)
    monkeypatch.setattr(
        torch.Tensor,
        "to",
        lambda self, *to, **more: self if to and to[0] is device else move(self, *to, **more),
    )
    return _rehearsal.rehearse("tiny", load({"model": small_network(0), "size": 32}), (32, 32), device)


@pytest.mark.parametrize(
    ("kind", "layout"), [("mps", torch.contiguous_format), ("cuda", torch.channels_last)]
)
def test_mps_trains_in_the_contiguous_layout(monkeypatch, kind, layout):
    assert rehearse_on(monkeypatch, kind, 1.0001) == _rehearsal.Rehearsal(16, layout, None)


@pytest.mark.parametrize("kind", ["mps", "cuda"])
@pytest.mark.parametrize("error", [1.005, 1.5, math.nan])
def test_a_device_that_disagrees_with_the_cpu_is_refused(monkeypatch, kind, error):
    with pytest.raises(ModelError, match=r"other features .* than on the CPU\. Set device to cpu"):
        rehearse_on(monkeypatch, kind, error)
