"""An accelerator's first batch is checked against the CPU. The accelerator is a stand-in on the CPU."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from toys import picture, save_checkpoint, small_network

from rest_repro import RestError, embed
from rest_repro._records import Features
from rest_repro.features import _device, allows_channels_last
from rest_repro.features._device_check import mismatch
from rest_repro.features._latency import latency

IMAGES = [Image.fromarray(np.asarray(picture(seed, seed, 32))) for seed in range(6)]


@pytest.fixture
def mps(monkeypatch):
    """Notes each convolution that runs on it. `fault(output, tuned)` gives that convolution's output."""
    device, to, apply = (
        SimpleNamespace(calls=[], fault=lambda output, tuned: output),
        torch.Tensor.to,
        nn.Module.to,
    )

    def is_mps(value):
        return isinstance(value, torch.device) and value.type == "mps"

    def mark(module, on_device):
        folded = not any(isinstance(layer, nn.BatchNorm2d) for layer in module.modules())
        for layer in module.modules():
            layer.on_device, layer.folded = on_device, folded
        return module

    def convolved(layer, inputs, output):
        if not (isinstance(layer, nn.Conv2d) and getattr(layer, "on_device", False)):
            return None
        contiguous = inputs[0].is_contiguous() and layer.weight.is_contiguous()
        device.calls.append(SimpleNamespace(tuned=layer.folded, contiguous=contiguous, size=len(output)))
        return device.fault(output, layer.folded)

    monkeypatch.setattr(torch.backends.mps, "is_available", cache(lambda: True))  # dynamo unwraps it
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: None)
    monkeypatch.setattr(torch.Tensor, "to", lambda x, *a, **k: x if any(map(is_mps, a)) else to(x, *a, **k))
    monkeypatch.setattr(
        nn.Module, "to", lambda m, *a, **k: mark(m, True) if any(map(is_mps, a)) else apply(m, *a, **k)
    )
    monkeypatch.setattr(nn.Module, "cpu", lambda module: mark(module, False))
    monkeypatch.setattr("rest_repro.features._latency._PASSES", 1)
    with nn.modules.module.register_module_forward_hook(convolved):
        yield device


def features(model, device):
    embeddings = embed(IMAGES, [model], device=device, preprocess="squash", source="none")
    return embeddings.entries[0].load().penultimate


def assert_is_the_cpus(found):
    np.testing.assert_allclose(found, features(small_network(0), "cpu"), atol=1e-5)


def batches(mps):
    """Without the single image whose latency is timed."""
    return [call for call in mps.calls if call.size > 1]


def last_image_wrong(output, tuned=None):
    return torch.cat([output[:-1], output[-1:].flip(1)])


def test_only_mps_is_refused_channels_last():
    assert [allows_channels_last(kind) for kind in ("cpu", "cuda", "mps")] == [True, True, False]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_mps_runs_the_folded_copy_and_sees_only_contiguous_tensors(mps, layout):
    assert_is_the_cpus(features(small_network(0).to(memory_format=layout), "mps"))
    assert {call.tuned for call in batches(mps)} == {True}
    assert all(call.contiguous for call in mps.calls)


def test_the_latency_of_channels_last_weights_is_timed_contiguous(mps):
    latency(small_network(0).eval().to(memory_format=torch.channels_last), (32, 32), torch.device("mps"))
    assert {call.contiguous for call in mps.calls} == {True}


def unsupported(output):
    raise NotImplementedError("The operator is not implemented for the MPS device.")


@pytest.mark.parametrize("fault", [last_image_wrong, lambda output: output * torch.nan, unsupported])
def test_the_plain_network_runs_where_the_tuned_copy_is_wrong_on_the_device(mps, fault):
    mps.fault = lambda output, tuned: fault(output) if tuned else output
    assert_is_the_cpus(features(small_network(0), "mps"))
    assert [batches(mps)[0].tuned, batches(mps)[-1].tuned] == [True, False]


def test_running_out_of_memory_in_the_check_halves_the_batch_and_frees_the_pool(mps, monkeypatch):
    freed = []

    def room_for_three(output, tuned):
        if len(output) > 3:
            raise RuntimeError("Invalid buffer size: 18.38 GB")
        return output

    mps.fault = room_for_three
    monkeypatch.setattr(_device.torch.mps, "empty_cache", lambda: freed.append(True))
    assert_is_the_cpus(features(small_network(0), "mps"))
    assert (freed, batches(mps)[-1].size, batches(mps)[-1].tuned) == ([True], 3, True)


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_a_device_that_is_wrong_anyway_is_named_and_caches_nothing(mps, cold_cache, tmp_path, architecture):
    model = save_checkpoint(architecture, tmp_path / "model.safetensors", size=64)
    mps.fault = last_image_wrong
    with pytest.raises(
        RestError, match=r"gives outputs on mps that differ from the CPU's by .*Use device cpu"
    ):
        features(model, "mps")
    assert not list(cold_cache.glob("*/features/*/*.entry"))
    mps.fault = lambda output, tuned: output
    assert len(features(model, "mps")) == len(IMAGES)
    assert list(cold_cache.glob("*/features/*/*.entry"))


@pytest.mark.parametrize(
    ("dtype", "rounding", "wrong"), [("float32", 1e-4, 0.01), ("float16", 0.01, 0.2), ("bfloat16", 0.1, 0.5)]
)
def test_the_tolerance_suits_the_precision(dtype, rounding, wrong):
    rows = np.ones((4, 8), np.float32)
    expected = Features(rows, rows)
    assert mismatch(Features(rows + rounding, rows - rounding), expected, dtype) is None
    assert mismatch(Features(rows, rows + wrong), expected, dtype) == pytest.approx(wrong, rel=1e-3)


@pytest.mark.parametrize(("found", "expected"), [(2e-6, 1e-6), (np.nan, np.nan)])
def test_a_lone_output_near_zero_and_broken_weights_are_not_blamed_on_the_device(found, expected):
    outputs = [Features(np.full((1, 1), value, np.float32), None) for value in (found, expected)]
    assert mismatch(*outputs, "float32") is None
