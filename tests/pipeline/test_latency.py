import time

import pytest
import torch
from toys import load, small_network

from rest_repro import embed, read_embeddings
from rest_repro.features import Execution, _execution, _latency


@pytest.fixture
def timed(monkeypatch, on_input):
    """A clock by which the nth timing gives n seconds: a pass to warm up, and one that spends the budget."""
    passes = []

    def take_time(batch):
        if len(batch) == 1 and batch.any():
            passes.append(1 + len(passes) // 2)

    on_input(take_time)
    monkeypatch.setattr(time, "perf_counter", lambda: float(sum(passes)))


def latencies(images, toy_models, folder, **options):
    embed(images, toy_models[:2], samples=4, **options).save(folder)
    return [
        model.card.latency_ms and model.card.latency_ms / 1000 for model in read_embeddings(folder).entries
    ]


@pytest.mark.parametrize(
    ("durations", "expected"), [([9, 0.1, 0.3, 0.1, 0.02, 0.2, 0.1, 0.05], 0.02), ([9, 0.4, 0.8], 0.4)]
)
def test_latency_is_the_least_of_single_images_after_a_warm_up(monkeypatch, durations, expected):
    module, shapes, clock, left = load(small_network(0)).module, [], [0.0], list(durations)

    def take_time(_, inputs):
        shapes.append(inputs[0].shape)
        clock[0] += left.pop(0)

    module.register_forward_pre_hook(take_time)
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    assert _latency.latency(module, (32, 40), torch.device("cpu")) == pytest.approx(expected)
    assert shapes == [(1, 3, 32, 40)] * len(durations)


def test_latency_is_measured_once_for_each_machine(flat, toy_models, tmp_path, timed, monkeypatch):
    assert latencies(flat, toy_models, tmp_path / "saved") == [1, 2]
    assert latencies(flat, toy_models, tmp_path / "saved") == [1, 2]
    monkeypatch.setattr(_execution, "nvidia_gpus", lambda: ["Another GPU, 580.1"])
    assert latencies(flat, toy_models, tmp_path / "saved") == [3, 4]


def test_a_device_that_is_not_here_has_no_latency_and_borrows_none(flat, toy_models, tmp_path, timed):
    assert Execution(device="cpu").hardware() != Execution(device="cuda:99").hardware()
    assert latencies(flat, toy_models, tmp_path / "saved", device="cpu") == [1, 2]
    assert latencies(flat, toy_models, tmp_path / "saved", device="cuda:99") == [None, None]
