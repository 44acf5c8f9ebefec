import copy

import numpy as np
import pytest
import torch
from torch import nn
from toys import picture, save_checkpoint, small_network

from rest_repro import RestError, models, rank
from rest_repro.extract._convolutions import can_prepack, prepacked
from rest_repro.extract._engine import Engine, join, resolve_device
from rest_repro.extract._threads import map_ahead
from rest_repro.extract._tuning import tuned
from rest_repro.metrics import stable_rank


def load(entry):
    (spec,) = models.parse_models([entry])
    return models.load(spec, models.locate(spec, download=False))


def pixels_for(network, count=10):
    return [np.asarray(picture(seed, seed, network.geometry("squash").size[0])) for seed in range(count)]


def extracted(network, pixels, precision="float32", device="cpu"):
    engine = Engine(network, network.geometry("squash"), torch.device(device), precision)
    return join([features for features, _ in engine.run(pixels)])


def plainly(network, pixels):
    batch = (np.stack(pixels) / 255 - network.mean) / network.std
    with torch.no_grad():
        return network.module(torch.tensor(batch).float().permute(0, 3, 1, 2).contiguous())


def batch_norms(module):
    return sum(isinstance(layer, nn.BatchNorm2d) for layer in module.modules())


DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ["test_resnet", "test_efficientnet", "test_nfnet", "test_vit"])
def test_the_fast_path_gives_the_plain_features(architecture, device, tmp_path):
    network = load(save_checkpoint(architecture, tmp_path / "model.safetensors"))
    pixels = pixels_for(network)
    expected = plainly(network, pixels)
    found = extracted(network, pixels, device=device)
    for ours, plain in zip((found.penultimate, found.logits), expected, strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-4 * float(plain.abs().max()))
        assert stable_rank(ours) == pytest.approx(stable_rank(plain.numpy()), rel=1e-4)


@pytest.mark.parametrize("architecture", ["test_resnet", "test_efficientnet"])
def test_every_batch_norm_is_folded_in_a_copy(architecture, tmp_path):
    network = load(save_checkpoint(architecture, tmp_path / "model.safetensors"))
    folded, layout = tuned(network.module, (160, 160), cpu_batch=4)
    assert (batch_norms(folded), layout) == (0, torch.channels_last)
    assert batch_norms(network.module) > 0


needs_onednn = pytest.mark.skipif(not can_prepack(), reason="needs a torch built with oneDNN")


def convolutions(module):
    return sum(isinstance(layer, nn.Conv2d) for layer in module.modules())


@needs_onednn
@pytest.mark.parametrize("architecture", ["test_resnet", "test_efficientnet"])
def test_every_convolution_is_prepacked_on_a_cpu_and_the_original_keeps_its_weights(architecture, tmp_path):
    """Fails if torch changes the private operators, which would otherwise only cost speed."""
    module = load(save_checkpoint(architecture, tmp_path / "model.safetensors")).module
    before = copy.deepcopy(module.state_dict())
    assert convolutions(tuned(module, (160, 160), cpu_batch=4)[0]) == 0
    assert convolutions(tuned(module, (160, 160), cpu_batch=None)[0]) == convolutions(module) > 0
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0, check_stride=True)


@needs_onednn
@pytest.mark.parametrize("shape", [(4, 8, 13, 6), (1, 8, 13, 6), (3, 8, 5, 5)])
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 1, "stride": (2, 3), "bias": False},
        {"kernel_size": (3, 1), "padding": (1, 0)},
        {"kernel_size": 3, "dilation": 2, "groups": 2},
        {"kernel_size": 5, "padding": 2, "groups": 8},
    ],
)
def test_a_prepacked_convolution_equals_torchs_at_any_shape(options, layout, shape):
    torch.manual_seed(0)
    layer = nn.Conv2d(8, 16, **options).requires_grad_(False)
    maps = torch.randn(shape).contiguous(memory_format=layout)
    torch.testing.assert_close(prepacked(layer, (4, 8, 13, 6))(maps), layer(maps))


@pytest.mark.parametrize("options", [{"padding": "same"}, {"padding": 1, "padding_mode": "reflect"}])
def test_other_convolutions_are_left_alone(options):
    assert prepacked(nn.Conv2d(8, 8, 3, **options), (4, 8, 5, 5)) is None


class ReusesConvolution(nn.Module):
    """Folding would also change the branch that passes the batch norm by."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.norm = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4)
        self.norm.running_var.fill_(4)

    def forward(self, images):
        inner = self.first(images)
        return self.second(self.norm(inner) + inner).mean((2, 3)), None


class NeedsPlainLayout(ReusesConvolution):
    def forward(self, images):
        return self.second(self.first(images)).view(len(images), -1), None


@pytest.mark.parametrize("kind", [ReusesConvolution, NeedsPlainLayout])
def test_a_model_that_cannot_be_folded_runs_plainly(kind):
    module = kind().eval()
    assert tuned(module, (8, 8), cpu_batch=4) == (module, torch.contiguous_format)


class ReadsItsConvolution(ReusesConvolution):
    def forward(self, images):
        return self.second(self.norm(self.first(images.to(self.first.weight.dtype)))).mean((2, 3)), None


def test_a_model_that_cannot_be_prepacked_is_still_folded():
    folded, _ = tuned(ReadsItsConvolution().eval(), (8, 8), cpu_batch=4)
    assert (batch_norms(folded), convolutions(folded)) == (0, 2)


def test_the_batch_size_backs_off_when_memory_runs_out(monkeypatch):
    network = load(small_network(0))
    pixels = pixels_for(network)
    expected, forward = extracted(network, pixels), Engine._forward

    def room_for_one(self, module, batch):
        if len(batch) > 1:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return forward(self, module, batch)

    monkeypatch.setattr(Engine, "_forward", room_for_one)
    np.testing.assert_allclose(extracted(network, pixels).penultimate, expected.penultimate, atol=1e-5)


def test_half_precision_is_close_to_float32_and_not_the_same():
    network = load(small_network(0))
    full, half = (
        extracted(network, pixels_for(network), precision).penultimate for precision in ("float32", "half")
    )
    assert 1e-5 < np.abs(full - half).max() < 0.05 * np.abs(full).max()


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_auto_takes_the_best_device_present(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert resolve_device("auto").type == expected


def test_an_absent_device_is_an_error_and_no_partial_ranking(flat, checkpoints):
    with pytest.raises(RestError, match=r"^This machine has no device 'cuda:99'"):
        rank(flat, checkpoints, device="cuda:99")


def test_threads_read_only_a_bounded_way_ahead():
    read = []
    results = map_ahead(lambda value: value * 2, (read.append(value) or value for value in range(100)), 2, 5)
    assert next(results) == 0
    assert len(read) == 5
    assert list(results) == list(range(2, 200, 2))
