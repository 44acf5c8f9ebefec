import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import ks_2samp
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torchvision import models as vision
from torchvision.transforms import RandomResizedCrop
from toys import ARCHITECTURES, picture, save_checkpoint, small_network

from rest_repro._errors import RestError
from rest_repro._presets import read_preset
from rest_repro._records import Geometry
from rest_repro.inputs import Annotations, DataSpec
from rest_repro.train import TruthConfig, open_splits
from rest_repro.train._batches import BatchLoader, by_epoch, crop_and_flip, jitter, random_box
from rest_repro.train._finetune import FineTuner

ONE = TruthConfig("finetune", learning_rates=[0.1], weight_decays=[1e-4], steps=6, batch_size=8, repeats=1)


@pytest.fixture
def trained(monkeypatch):
    """Every network that finishes training, and so is evaluated."""
    finished, result = [], FineTuner.result

    def watch(self, model, *more):
        if model:
            finished.append(model)
        return result(self, model, *more)

    monkeypatch.setattr(FineTuner, "result", watch)
    return finished


@pytest.fixture
def steps():
    """The optimiser's settings at every step."""
    taken = []
    with register_optimizer_step_pre_hook(
        lambda optimiser, *_: taken.append(dict(optimiser.param_groups[0]))
    ):
        yield taken


def entry(module):
    return {"model": module, "size": 32}


def with_dropout():
    network = small_network(0)
    return entry(nn.Sequential(*network[:-1], nn.Dropout(0.3), network[-1]))


@pytest.mark.parametrize("headless", [False, True])
def test_it_learns_and_changes_the_backbone_but_not_the_caller_s_state(cell, trained, headless):
    network = small_network(0)[:-1] if headless else small_network(0)
    state = torch.get_rng_state()
    with torch.no_grad():
        result = cell(replace(ONE, learning_rates=[0.1, 1e-9], weight_decays=[0], steps=30), entry(network))
    assert result == json.loads(json.dumps(result, allow_nan=False))
    assert result["accuracy"] > 90 > 70 > result["grid"][1]["accuracy"]
    assert result["chosen"] == {"learning_rate": 0.1, "weight_decay": 0}
    assert result["images"] == {"train": 30, "validation": 6, "test": 15}
    tuned, fresh = trained[-1].backbone.model, small_network(0)
    for name in ("0.weight", "1.running_mean", "3.weight"):
        assert not torch.allclose(tuned.state_dict()[name], fresh.state_dict()[name], atol=1e-3)
        assert torch.equal(network.state_dict()[name], fresh.state_dict()[name])
    assert torch.equal(torch.get_rng_state(), state)


def test_the_short_recipe_learns_and_records_its_falling_loss(cell, trained):
    result = cell(replace(TruthConfig(**read_preset("truth", "short")), image_size=32))
    ((first, last),) = result["training_loss"]
    assert result["accuracy"] > 90
    assert last < first / 3
    assert not torch.equal(trained[0].backbone.model[0].weight, small_network(0)[0].weight)


def test_the_optimiser_follows_torch_s_cosine_schedule(cell, steps):
    cell(ONE)
    ours = list(steps)
    optimiser = torch.optim.SGD([nn.Parameter(torch.zeros(1))], 0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 6)
    assert len(ours) == 6
    for step in ours:
        assert step["lr"] == pytest.approx(schedule.get_last_lr()[0])
        assert (step["momentum"], step["nesterov"], step["weight_decay"]) == (0.9, True, 1e-4)
        optimiser.step()
        schedule.step()


def test_the_grid_sees_train_alone_and_repeats_differ(cell, monkeypatch, trained):
    runs = []
    evaluate = FineTuner.evaluate

    def watch(self, run, held_out):
        runs.append([set(images.names) for images in (run.train, *held_out)])
        return evaluate(self, run, held_out)

    monkeypatch.setattr(FineTuner, "evaluate", watch)
    result = cell(replace(ONE, weight_decays=[0, 1e-3], steps=2, repeats=2))
    (kept, held), second, (train, test), last = runs
    assert (second, last) == ([kept, held], [train, test])
    assert (kept | held, kept & held) == (train, set())
    assert {name.partition("/")[0] for name in train} == {"train"}
    assert result["accuracy"] == pytest.approx(np.mean(result["repeats"]))
    assert not torch.equal(trained[2].head.weight, trained[3].head.weight)


@pytest.mark.parametrize("damaged", [False, True])
def test_an_interrupted_run_resumes_to_the_same_weights(
    cell, trained, steps, private_cache, tmp_path, damaged
):
    config = replace(ONE, checkpoint_seconds=0)
    undisturbed = cell(ONE, with_dropout(), cache=tmp_path / "other")
    steps.clear()

    def interrupt(*_):
        if len(steps) == 5:
            raise KeyboardInterrupt

    with register_optimizer_step_pre_hook(interrupt), pytest.raises(KeyboardInterrupt):
        cell(config, with_dropout())
    (checkpoint,) = private_cache.rglob("*-checkpoint.entry")
    if damaged:
        content = bytearray(checkpoint.read_bytes())
        content[len(content) // 2] ^= 1
        checkpoint.write_bytes(content)
    steps.clear()
    assert cell(config, with_dropout()) == undisturbed
    assert len(steps) == (6 if damaged else 2)
    torch.testing.assert_close(trained[1].state_dict(), trained[0].state_dict(), rtol=0, atol=0)
    assert not checkpoint.exists()


def test_finished_runs_are_not_trained_again(cell, trained):
    config = replace(ONE, learning_rates=[0.1, 1e-9], steps=8)
    first = cell(config)
    assert (cell(config), len(trained)) == (first, 3)
    more = cell(replace(config, learning_rates=[0.1, 1e-9, 1e-10], repeats=2))
    assert (more["repeats"][0], len(trained)) == (first["accuracy"], 5)
    for changed in (
        replace(ONE, steps=1),
        replace(ONE, steps=1, image_size=24),
        replace(ONE, steps=1, batch_size=99),
    ):
        cell(changed)
    cell(replace(ONE, steps=1), precision="half")
    assert len(trained) == 9
    cell(replace(ONE, steps=1), precision="bfloat16")  # which is what half trains in
    assert len(trained) == 9


def test_a_diverged_grid_point_loses(cell):
    result = cell(replace(ONE, learning_rates=[1e30, 0.1]))
    assert (result["grid"][0]["accuracy"], result["chosen"]["learning_rate"]) == (None, 0.1)
    with pytest.raises(RestError, match="diverged at every grid point"):
        cell(replace(ONE, learning_rates=[1e30]))


def test_a_winner_that_diverges_on_all_training_images_gives_way(cell, steps):
    def diverge(optimiser, *_):
        if len(steps) == 2 * 8 + 1:  # the first step after the grid's two runs
            optimiser.param_groups[0]["params"][-1].data.fill_(np.nan)

    with register_optimizer_step_pre_hook(diverge):
        result = cell(replace(ONE, learning_rates=[0.1, 1e-9], steps=8))
    assert result["chosen"]["learning_rate"] == 1e-9
    assert "0.1 with weight decay 0.0001 diverged" in result["notes"][-1]


def test_it_learns_with_one_sigmoid_for_each_class(cell, target):
    result = cell(replace(ONE, steps=30), data=DataSpec(kind="folder", path=str(target), measure="map11"))
    assert (result["measure"], result["accuracy"] > 90) == ("11-point mAP", True)


class Viewing(nn.Module):
    def __init__(self, detach=False):
        super().__init__()
        self.body, self.head, self.detach = small_network(0)[:2], nn.Linear(32, 3), detach
        self.body.append(nn.Conv2d(8, 8, 3))

    def forward(self, images):
        maps = self.body(images)
        return self.head((maps.detach() if self.detach else maps).view(len(images), -1))


def test_channels_last_is_used_only_where_the_network_takes_it(cell, trained):
    cell(ONE)
    cell(ONE, entry(Viewing()))
    assert [model.layout for model in trained] == [torch.channels_last, torch.contiguous_format]


def test_a_network_that_cannot_be_trained_says_why(cell):
    with pytest.raises(RestError, match=r"on 64x64 images .* truth\.image_size=null"):
        cell(replace(ONE, image_size=64), entry(Viewing()))
    with pytest.raises(RestError, match="No gradient reaches"):
        cell(ONE, entry(Viewing(detach=True)))


def test_each_epoch_shows_each_image_once(target):
    images = open_splits(DataSpec(kind="folder", path=str(target)), download=False).train
    numbered = replace(images, annotations=Annotations(range(30), images.names))
    geometry = Geometry((8, 12), 12, "bicubic")
    order = by_epoch(np.arange(1.0, 31), 15, 4, (0, 0))
    batches = list(BatchLoader().augmented(numbered, crop_and_flip, geometry, order, range(15), (0, 0)))
    first, second = np.concatenate([targets.argmax(1) for _, targets in batches]).reshape(2, 30).tolist()
    assert sorted(first) == sorted(second) == list(range(30))
    assert first != second
    assert {pixels.shape for pixels, _ in batches} == {(4, 8, 12, 3)}


@pytest.mark.parametrize("size", [(90, 60), (400, 3)])
def test_crops_are_distributed_as_torchvision_s(size):
    generator, image = np.random.default_rng(0), picture(0).resize(size)
    ours = np.array([random_box(*size, generator) for _ in range(400)])
    ours[:, 2:] -= ours[:, :2]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        theirs = np.array(
            [RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(400)]
        )
    assert ks_2samp(ours, theirs[:, [1, 0, 3, 2]], method="asymp").pvalue.min() > 0.005


@pytest.mark.parametrize(("augment", "flipped"), [(crop_and_flip, range(36, 65)), (jitter, [0])])
def test_sfda_flips_half_of_the_crops_and_the_short_recipe_s_jitter_none(augment, flipped):
    generator, ramp = np.random.default_rng(0), Image.linear_gradient("L").rotate(90).convert("RGB")
    crops = [augment(ramp, Geometry((4, 4), 4, "bicubic"), generator) for _ in range(100)]
    assert sum(crop[0, 0, 0] > crop[0, -1, 0] for crop in crops) in flipped


@pytest.mark.slow
@pytest.mark.parametrize("family", [*ARCHITECTURES, "transformers", "inception"])
def test_every_backend_trains_from_its_first_layer(cell, target, tmp_path, family):
    for path in target.glob("*/*/[1-9].png"):
        path.unlink()
    if family == "transformers":
        from transformers import ViTConfig, ViTModel

        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        model = ViTModel(ViTConfig(**sizes), add_pooling_layer=False)
    elif family == "inception":
        model = vision.inception_v3(init_weights=False)
    else:
        model = save_checkpoint(family, tmp_path / "weights.safetensors")
    gradients = []

    def note(optimiser, *_):
        first = next(p for group in optimiser.param_groups for p in group["params"] if p.ndim == 4)
        gradients.append(first.grad.abs().sum())

    with register_optimizer_step_pre_hook(note):
        cell(replace(ONE, steps=1, batch_size=2), model)
    assert gradients[0] > 0


@pytest.mark.slow
def test_weights_that_change_after_hashing_are_refused(cell, tmp_path, monkeypatch):
    path = tmp_path / "weights.safetensors"
    model = save_checkpoint("test_resnet", path)
    monkeypatch.setattr(
        BatchLoader, "undecodable", lambda *_: save_checkpoint("test_resnet", path, seed=1) and {}
    )
    with pytest.raises(RestError, match="changed during the run"):
        cell(ONE, model)
