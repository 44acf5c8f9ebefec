import re
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from toys import load, picture, save_checkpoint, small_network

from rest_repro import RestError, embed, rank
from rest_repro.features import Execution, _device, exact_float32, map_ahead
from rest_repro.metrics import stable_rank


def pixels_for(network, count=10):
    return [np.asarray(picture(seed, seed, network.geometry("squash").size[0])) for seed in range(count)]


def extracted(model, pixels, **options):
    images = [Image.fromarray(one) for one in pixels]
    options = {"device": "cpu", "preprocess": "squash", "source": "none"} | options
    return embed(images, [model], **options).entries[0].load()


def plainly(network, pixels):
    batch = (np.stack(pixels) / 255 - network.mean) / network.std
    with torch.no_grad():
        return network.module(torch.tensor(batch).float().permute(0, 3, 1, 2).contiguous())


def pretend_cuda(monkeypatch, available, kernel_error=None):
    ones = torch.ones

    def on_device(*size, device=None, **options):
        if kernel_error and str(device).startswith("cuda"):
            raise RuntimeError(kernel_error)
        return ones(*size, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(available))
    monkeypatch.setattr(torch, "ones", on_device)


DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ["test_resnet", "test_efficientnet", "test_nfnet", "test_vit"])
def test_the_fast_path_gives_the_plain_features(architecture, device, tmp_path):
    model = save_checkpoint(architecture, tmp_path / "model.safetensors", size=64)
    network = load(model)
    pixels = pixels_for(network)
    expected = plainly(network, pixels)
    found = extracted(model, pixels, device=device)
    for ours, plain in zip((found.penultimate, found.logits), expected, strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-4 * float(plain.abs().max()))
        assert stable_rank(ours) == pytest.approx(stable_rank(plain.numpy()), rel=1e-4)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("Tried to allocate 2.00 GiB"),
        MemoryError(),
        RuntimeError("Invalid buffer size: 18.38 GB"),
        RuntimeError("MPS backend out of memory (MPS allocated: 8.1 GB)"),
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes."),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes."),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
        RuntimeError("std::bad_alloc"),
        OSError(12, "Cannot allocate memory"),
    ],
    ids=repr,
)
def test_the_batch_size_backs_off_when_memory_runs_out(on_batch, error):
    pixels, sizes = pixels_for(load(small_network(0))), []
    expected = extracted(small_network(0), pixels)

    def room_for_one(batch):
        if len(batch) > 1:
            raise error
        sizes.append(len(batch))

    on_batch(room_for_one)
    np.testing.assert_allclose(
        extracted(small_network(0), pixels).penultimate, expected.penultimate, atol=1e-5
    )
    assert sizes == [1] * len(pixels)


def test_another_error_is_not_tried_again(on_batch):
    sizes = []

    def fail(batch):
        sizes.append(len(batch))
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    on_batch(fail)
    with pytest.raises(RestError, match="illegal memory access"):
        extracted(small_network(0), pixels_for(load(small_network(0)), 4))
    assert sizes == [4]


def test_each_half_precision_is_close_to_float32_and_float16_is_the_closer():
    network = load(small_network(0))
    full, *halves = (
        extracted(small_network(0), pixels_for(network), precision=dtype).penultimate
        for dtype in ("float32", "float16", "bfloat16")
    )
    fine, coarse = (np.abs(full - half).max() / np.abs(full).max() for half in halves)
    assert 1e-5 < fine < coarse / 2 < 0.025


@pytest.mark.parametrize(
    ("device", "cuda", "expected"),
    [
        ("cpu", True, "bfloat16"),
        ("cuda:1", False, "float16"),
        ("auto", True, "float16"),
        ("auto", False, "bfloat16"),
    ],
)
def test_half_stands_for_the_type_that_suits_the_device(monkeypatch, device, cuda, expected):
    pretend_cuda(monkeypatch, available=cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert Execution(device=device, precision="half").dtype == expected


@pytest.mark.parametrize(
    ("dtype", "native", "warns"),
    [("bfloat16", False, True), ("bfloat16", True, False), ("float32", False, False)],
)
def test_a_processor_that_only_emulates_half_precision_says_so(monkeypatch, warned, dtype, native, warns):
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: native)
    extracted(small_network(0), pixels_for(load(small_network(0)), 2), precision=dtype)
    assert ["only emulates" in text for text, _ in warned] == ([True] if warns else [])


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_auto_takes_the_best_device_present(monkeypatch, cuda, mps, expected):
    pretend_cuda(monkeypatch, available=cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert Execution(device="auto").torch_device().type == expected


@pytest.mark.parametrize(
    ("built_for", "kernel_error", "cause"),
    [
        ("13.0", None, "built for CUDA 13.0"),
        (None, None, "built without CUDA"),
        ("13.0", "CUDA error: no kernel image is available\nMore.", "no kernel image"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_named_with_the_remedy(
    monkeypatch, plan_of, toy_hub, flat, built_for, kernel_error, cause
):
    pretend_cuda(monkeypatch, bool(kernel_error), kernel_error)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", built_for)
    monkeypatch.setattr(_device, "nvidia_gpus", lambda: ["Tesla V100, 535.1"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(RestError, match=rf"Tesla V100, driver 535\.1.*{cause}.*pytorch\.org"):
        Execution(device="cuda").torch_device()
    assert Execution(device="auto").torch_device().type == "cpu"
    plan = plan_of(*toy_hub, "target=folder", f"target.path={flat}")
    assert re.search(rf"device: cpu, not the GPU\. .*Tesla V100.*{cause}.*pytorch\.org", plan)


def test_a_gpu_that_the_user_hid_is_no_trouble(monkeypatch):
    pretend_cuda(monkeypatch, available=False)
    monkeypatch.setattr(_device, "nvidia_gpus", lambda: ["Tesla V100, 535.1"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert Execution().unused_gpu() == ""


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="came with torch 2.9")
def test_tf32_is_off_whichever_way_the_caller_turned_it_on(monkeypatch, request):
    switches = torch.backends.cudnn.conv, torch.backends.cuda.matmul
    for switch in switches:
        request.addfinalizer(partial(setattr, switch, "fp32_precision", switch.fp32_precision))
    monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")
    with exact_float32(deterministic=True):
        assert torch.backends.cudnn.deterministic
        assert [switch.fp32_precision for switch in switches] == ["ieee", "ieee"]
    assert [switch.fp32_precision for switch in switches] == ["tf32", "tf32"]


def test_an_absent_device_is_an_error_and_no_partial_ranking(flat, toy_models):
    with pytest.raises(RestError, match=r"^This machine has no device 'cuda:99'"):
        rank(flat, toy_models, device="cuda:99")


def test_threads_read_only_a_bounded_way_ahead():
    read = []
    results = map_ahead(lambda value: value * 2, (read.append(value) or value for value in range(100)), 2, 5)
    assert next(results) == 0
    assert len(read) == 5
    assert list(results) == list(range(2, 200, 2))
