"""The plan says what the run then does, and a run keeps no more on disk than it must."""

import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from loopback import Loopback
from tiny_sets import jpeg, parquet_of, serve_mirror, use_endpoint
from toys import class_folders, shards_in

from rest_repro import embed, read_results
from rest_repro._errors import UnavailableError
from rest_repro._presets import read_preset
from rest_repro._progress import human_time, log
from rest_repro._store import cache_usage
from rest_repro.features import Extractor, FeatureShape, PixelStore
from rest_repro.grid import _disk
from rest_repro.inputs import DataSpec
from rest_repro.inputs._mirror import Mirror

WIDTHS = {"resnet34": 512, "densenet121": 1024, "densenet169": 1664, "densenet201": 1920, "googlenet": 1024}
WIDTHS |= {"mnasnet1_0": 1280, "mobilenet_v2": 1280}


def words(plan):
    return plan.words


@pytest.fixture
def command(toy_hub, labelled):
    return [*toy_hub, "target=folder", f"target.path={labelled}", "metrics.names=[leep,logme]", "resamples=0"]


@pytest.fixture
def hub_server(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    with Loopback() as server:
        use_endpoint(monkeypatch, server.url)
        yield server


@pytest.fixture
def table1(plan_of, hub_server, monkeypatch):
    """Its plan, with each network's real width."""

    def feature_shape(spec, *_, **__):
        return FeatureShape(WIDTHS.get(spec.name, 2048), 1000, 224 * 224 * 3)

    monkeypatch.setattr(_disk, "feature_shape", feature_shape)
    return lambda *more: plan_of("+experiment=table1", *more)


def test_table1_names_every_download_and_counts_no_unknown_size_as_zero(table1):
    plan = words(table1())
    for part in (
        "resnet50 (102.5 MB)",
        "target food: download from the original host (about 5.0 GB)",
        "mteb/StanfordCars (size unknown)",
        "timm/mini-imagenet (about 2.2 GB)",  # SUN's 794 images come from 200 of 500 row groups
        "downloads: about 14.6 GB. Not counted, since unknown: target cars, target sun397.",
        "work: 4,835,866 passes",
    ):
        assert part in plan


def test_table1_leaves_room_under_35_gb_for_the_two_sets_of_unknown_size(table1):
    assert table1().peak_bytes == pytest.approx(23.6e9, rel=0.02)  # as `make rehearsal-sizes` measures it
    assert table1("keep_features=null").peak_bytes > table1().peak_bytes + 18e9


def test_a_mirror_s_size_is_asked_of_its_host(plan_of, hub_server, toy_hub):
    train, test = (parquet_of([jpeg(n) for n in range(count)], [0] * count) for count in (6, 2))
    files = {"data/train-00000-of-00001.parquet": train, "data/test-00000-of-00001.parquet": test}
    serve_mirror(hub_server, DataSpec(**read_preset("target", "cars")), files)
    cars = [*toy_hub, "target=cars", "labelled_samples=400"]
    assert plan_of(*cars, "download=false").download_bytes == len(hub_server.requests) == 0
    assert plan_of(*cars).download_bytes == len(train)
    assert plan_of(*cars, "truth=probe").download_bytes == len(train) + len(test)


def test_a_source_whose_images_cannot_be_fetched_is_said_before_any_network_runs(
    hydra_main, command, hub_server, forwarded, monkeypatch
):
    files = {"data/train-00000-of-00001.parquet": parquet_of([jpeg(n % 12) for n in range(30)], [0] * 30)}
    serve_mirror(hub_server, DataSpec(**read_preset("source", "mini_imagenet")), files)
    said = []

    def lost(*_):
        raise UnavailableError("The host has gone.")

    monkeypatch.setattr(Mirror, "_unpack", lost)
    monkeypatch.setattr(log, "warning", lambda *text: said.append((text[-1], sum(forwarded))))
    hydra_main(*command, "source=mini_imagenet", "metrics.names=[rest,logme]", "repeats=2")
    assert said == [("The host has gone.", 0)]


def test_the_planned_passes_and_peak_are_those_of_the_run(
    plan_of, hydra_main, toy_hub, tmp_path, forwarded, monkeypatch
):
    images = class_folders(tmp_path / "many", each=30)
    command = [*toy_hub, "target=folder", f"target.path={images}", "metrics.names=[logme]", "resamples=0"]
    command += ["preprocess=squash"]
    monkeypatch.setattr(_disk, "_FEWEST_PASSES", 1)
    plan, close, peaks = plan_of(*command), PixelStore.__exit__, []
    assert "work: 270 passes" in words(plan)
    assert "Not counted" not in words(plan)

    def closing(self, *exception):
        peaks.append(cache_usage()["features"] + self._end)
        close(self, *exception)

    monkeypatch.setattr(PixelStore, "__exit__", closing)
    forwarded.clear()
    hydra_main(*command)
    assert sum(forwarded) == 270
    assert max(peaks) == pytest.approx(plan.peak_bytes, rel=0.02)
    assert plan_of(*command).peak_bytes == 0
    assert "work: 0 passes" in words(plan_of(*command, "metrics.names=[knn]"))


def test_the_plan_of_a_cluster_s_last_step_loads_no_network(plan_of, command, monkeypatch):
    monkeypatch.setattr(_disk, "_FEWEST_PASSES", 1)
    for module in ("torch", "rest_repro.features._device", "rest_repro.features._engine"):
        monkeypatch.setitem(sys.modules, module, None)
    plan = words(plan_of(*command, may_load=False))
    assert "device: auto, not tried yet" in plan
    assert "work: 72 passes through a network" in plan


def test_a_disk_that_is_too_small_stops_the_run_at_the_start(hydra_main, command, forwarded, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(SystemExit, match=r"1\.0 kB are free.*REST_REPRO_CACHE"):
        hydra_main(*command)
    assert not forwarded
    hydra_main(*command, "check_disk=false", "out=first")
    assert "Results: again" in hydra_main(*command, "out=again")  # finished work needs no room


def test_a_large_target_s_features_leave_the_cache_and_return_only_for_a_new_metric(
    hydra_main, plan_of, command, forwarded
):
    hydra_main(*command, "keep_features=23", "out=first")
    dropped = cache_usage()["features"]
    forwarded.clear()
    hydra_main(*command, "keep_features=23", "out=again")
    assert not forwarded
    for table in ("scores", "timings"):
        pd.testing.assert_frame_equal(*(getattr(read_results(one), table) for one in ("first", "again")))
    assert "72 passes" in words(plan_of(*command, "keep_features=23", "metrics.names=[knn]"))
    hydra_main(*command, "keep_features=24", "metrics.names=[knn]")
    assert sum(forwarded) == 72
    assert cache_usage()["features"] > dropped + 72 * 64 * 4


def test_logits_are_stored_only_where_the_head_does_not_give_them(
    flat, checkpoints, private_cache, monkeypatch
):
    def embedded():
        found = embed(flat, checkpoints[:1], source="none").entries[0].load()
        (shard,) = shards_in(private_cache)
        return found, "logits" in np.load(shard).files

    derived, stored = embedded()
    assert not stored
    shards_in(private_cache)[0].unlink()
    monkeypatch.setattr("rest_repro.features._extractor.to_store", lambda features, head: features)
    own, stored = embedded()
    assert stored
    np.testing.assert_allclose(derived.logits, own.logits, atol=1e-5 * abs(own.logits).max())


def test_logits_that_are_scaled_after_the_head_are_the_model_s_own(flat):
    class Tempered(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = timm.create_model("test_vit", num_classes=0), torch.nn.Linear(64, 5)

        def forward(self, pixels):
            return 16 * torch.nn.functional.linear(self.body(pixels), self.head.weight)

    model = Tempered()
    found = embed(flat, {"tempered": model}, source="none").entries[0].load()
    expected = 16 * found.penultimate @ model.head.weight.detach().numpy().T
    np.testing.assert_allclose(found.logits, expected, atol=1e-4)


def test_a_shard_job_writes_no_pixel_file(hydra_main, command, monkeypatch):
    written, close = [], PixelStore.__exit__
    monkeypatch.setattr(PixelStore, "__exit__", lambda self, *_: written.append(self._end) or close(self))
    hydra_main(*command, "shards=1", "shard=0")
    assert written == [0, 0, 0]


def test_a_shard_job_does_its_other_work_and_fails_with_a_model_s_cause(
    hydra_main, command, monkeypatch, private_cache
):
    forward = Extractor._forward

    def failing(self, *arguments):
        if "test_resnet" in self.spec.name:
            raise RuntimeError("CUDA error: device lost")
        forward(self, *arguments)

    monkeypatch.setattr(Extractor, "_forward", failing)
    with pytest.raises(SystemExit, match="device lost"):
        hydra_main(*command, "shards=1", "shard=0")
    assert len(shards_in(private_cache)) == 2


@pytest.mark.parametrize(
    ("seconds", "text"), [(3.14, "3.1 seconds"), (7000, "120 minutes"), (9000, "2.5 hours"), (9e5, "10 days")]
)
def test_a_forecast_has_two_figures(seconds, text):
    assert human_time(seconds) == text
