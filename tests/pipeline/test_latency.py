import time
from types import SimpleNamespace

import pytest
import torch
from toys import load, small_network

from rest_repro import RestError, catalogue, embed, models, rank, read_embeddings
from rest_repro._store import Store
from rest_repro.catalogue import _latency as estimates
from rest_repro.features import Execution, _execution, _latency, _timings


@pytest.fixture
def timed(monkeypatch, on_input):
    """A clock by which the nth timing gives n seconds: a pass to warm up, and one that spends the budget."""
    passes = []

    def take_time(batch):
        if len(batch) == 1 and batch.any():
            passes.append(1 + len(passes) // 2)

    on_input(take_time)
    monkeypatch.setattr(time, "perf_counter", lambda: float(sum(passes)))
    monkeypatch.setattr(_timings, "free_cores", _timings._threads)


@pytest.fixture
def machine(monkeypatch):
    """Four cores, of which a pass and a probe get a share of 1 / `load`. A pass takes 33 ms when idle."""
    state = SimpleNamespace(load=1, timings=0)

    def latency(*_):
        state.timings += 1
        return 0.033 * state.load

    monkeypatch.setattr(_latency, "latency", latency)
    monkeypatch.setattr(_timings, "_threads", lambda: 4)
    monkeypatch.setattr(_timings, "free_cores", lambda: 4 / state.load)
    return state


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


def test_a_load_does_not_stick(flat, toy_models, tmp_path, machine):
    for machine.load, seconds, timings in [
        (3, 0.099, 2),
        (3, 0.099, 2),
        (2, 0.066, 4),
        (1, 0.033, 6),
        (3, 0.033, 6),
    ]:
        assert latencies(flat, toy_models, tmp_path / "saved") == pytest.approx([seconds] * 2)
        assert machine.timings == timings


@pytest.mark.parametrize("load", [1, 1.1, 3])
def test_a_warm_run_under_the_same_load_or_more_loads_no_network(
    flat, toy_models, tmp_path, machine, monkeypatch, load
):
    machine.load = load
    first = latencies(flat, toy_models, tmp_path / "saved")
    monkeypatch.setattr(models, "load", None)
    for machine.load in (load / 1.1, 5):
        assert latencies(flat, toy_models, tmp_path / "saved") == first


def test_a_model_that_a_load_put_over_the_limit_comes_back(labelled, toy_models, machine):
    options = {"search": True, "max_latency": "60ms", "metrics": "ridge", "source": "none"}
    machine.load = 3
    with pytest.raises(RestError, match="over --max-latency"):
        rank(labelled, toy_models[:2], **options)
    machine.load = 1
    assert [
        model["latency_ms"] for model in rank(labelled, toy_models[:2], **options).to_dict()["models"]
    ] == [33, 33]


def test_a_load_does_not_stick_to_the_catalogues_estimates(machine, monkeypatch, request):
    monkeypatch.setattr(models, "parse_models", lambda names: names)
    network = SimpleNamespace(module=None, native=SimpleNamespace(size=None))
    monkeypatch.setattr(models, "load_for_timing", lambda _: network)
    request.addfinalizer(estimates._calibration.cache_clear)
    for machine.load, seconds, timings in [(3, 0.099, 6), (1, 0.033, 12), (1, 0.033, 12)]:
        estimates._calibration.cache_clear()  # as in a new process
        assert catalogue.estimated_latency(catalogue.candidates()[0]) == pytest.approx(seconds)
        assert machine.timings == timings


def test_an_earlier_releases_timing_is_not_believed(flat, toy_models, tmp_path, machine, private_cache):
    latencies(flat, toy_models, tmp_path / "saved")
    for path in list(private_cache.glob("*/models/*/timing-*")):
        path.unlink()
        Store(f"models/{path.parent.name}").write(f"latency-{Execution().hardware()}", 0.098)
    assert latencies(flat, toy_models, tmp_path / "saved") == [0.033, 0.033]
    assert machine.timings == 4


def test_a_slower_timing_or_none_leaves_the_least(machine):
    store, machine.load = Store("facts"), 3
    assert _timings.least_time(store, "key", lambda: 0.05) == 0.05
    machine.load = 1
    for measure in (None, lambda: None, lambda: 0.07):
        assert _timings.least_time(store, "key", measure) == 0.05


@pytest.mark.parametrize(
    ("wall", "cpu", "free"), [(0.05, 0.1, 2), (0.2, 0.1, 0.5), (0.01, 0.1, 2), (0, 0, 2)]
)
def test_free_cores_are_cpu_time_over_wall_time(monkeypatch, wall, cpu, free):
    clocks = SimpleNamespace(monotonic=iter([0, wall]).__next__, process_time=iter([0, cpu]).__next__)
    monkeypatch.setattr(_timings, "time", clocks)
    monkeypatch.setattr(_timings, "_threads", lambda: 2)
    assert _timings.free_cores() == free
