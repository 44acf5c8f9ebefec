import numpy as np
import pytest
import torch
from torch import nn
from toys import picture, save_checkpoint, small_network

from rest_repro import RestError, models, rank
from rest_repro.extract._convolutions import faster_on_cpu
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
    folded, layout = tuned(network.module, (160, 160), cpu_kernels=True)
    assert (batch_norms(folded), layout) == (0, torch.channels_last)
    assert batch_norms(network.module) > 0


@pytest.mark.parametrize("size", [(1, 1), (7, 7), (8, 12), (13, 6)])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 1},
        {"kernel_size": 1, "stride": (2, 3), "bias": False},
        {"kernel_size": 3, "padding": 1},
        {"kernel_size": 3, "padding": 1, "bias": False},
    ],
)
def test_the_cpu_kernels_equal_torchs_convolution(options, size):
    torch.manual_seed(0)
    layer, maps = nn.Conv2d(128, 130, **options).requires_grad_(False), torch.randn(3, 128, *size)
    torch.testing.assert_close(faster_on_cpu(layer)(maps), layer(maps), atol=5e-5, rtol=0)


@pytest.mark.parametrize(
    "options", [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding_mode": "reflect"}]
)
def test_other_convolutions_are_left_alone(options):
    assert faster_on_cpu(nn.Conv2d(128, 128, 3, padding=1, **options)) is None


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
    assert tuned(module, (8, 8), cpu_kernels=True) == (module, torch.contiguous_format)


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
