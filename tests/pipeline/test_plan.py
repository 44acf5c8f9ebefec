"""The plan says what the run then does, and a run keeps no more on disk than it must."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import yaml
from loopback import Loopback
from PIL import Image
from rich.filesize import decimal
from tiny_sets import jpeg, parquet_of, serve_mirror, use_endpoint
from toys import ARCHITECTURES, class_folders, load, save_checkpoint, shards_in

from rest_repro import embed, read_results
from rest_repro._progress import human_time
from rest_repro.features import FeatureShape
from rest_repro.grid import _disk
from rest_repro.inputs import DataSpec

WIDTHS = {"resnet34": 512, "densenet121": 1024, "densenet169": 1664, "densenet201": 1920, "googlenet": 1024}
WIDTHS |= {"mnasnet1_0": 1280, "mobilenet_v2": 1280}


def preset(group, name):
    return DataSpec(
        **yaml.safe_load((Path(__file__).parents[2] / "conf" / group / f"{name}.yaml").read_bytes())
    )


def peak_bytes(plan):
    number, unit = re.search(r"disk: about ([\d.,]+) (\w+)", plan).groups()
    return float(number.replace(",", "")) * 1000 ** ["bytes", "kB", "MB", "GB"].index(unit)


def feature_bytes(cache):
    return sum(shard.stat().st_size for shard in shards_in(cache))


@pytest.fixture
def pixel_files(monkeypatch, private_cache):
    """Gives the size of each nameless file that was made in the cache, which is where resized pixels go."""
    descriptors, make = [], tempfile.TemporaryFile

    def kept_open(*arguments, **options):
        file = make(*arguments, **options)
        if options.get("dir") == private_cache:
            descriptors.append(os.dup(file.fileno()))
        return file

    monkeypatch.setattr(tempfile, "TemporaryFile", kept_open)
    yield lambda: [os.fstat(descriptor).st_size for descriptor in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)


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
    plan = table1()
    for part in (
        "resnet50 (102.5 MB)",
        "target food: download from the original host (about 5.0 GB)",
        "mteb/StanfordCars (size unknown)",
        "timm/mini-imagenet (about 4.4 GB)",  # of 500 row groups, 200 for SUN and 200 for cnn_released
        "downloads: about 16.8 GB. Not counted, since unknown: target cars, target sun397.",
        "work: 4,835,866 passes",
    ):
        assert part in plan


def test_table1_leaves_room_under_35_gb_for_the_two_sets_of_unknown_size(table1):
    hashed, peak = peak_bytes(table1("order=hashed")), peak_bytes(table1())
    assert hashed == pytest.approx(23.6e9, rel=0.02)  # as `make rehearsal-sizes` measured it
    assert peak - hashed == pytest.approx(2.2e9, rel=0.05)  # the authors' order fetches more of the source
    assert peak_bytes(table1("keep_features=null")) > peak + 18e9


def test_a_mirror_s_size_is_asked_of_its_host(plan_of, hub_server, toy_hub):
    train, test = (parquet_of([jpeg(n) for n in range(count)], [0] * count) for count in (6, 2))
    files = {"data/train-00000-of-00001.parquet": train, "data/test-00000-of-00001.parquet": test}
    serve_mirror(hub_server, preset("target", "cars"), files)
    cars = [*toy_hub, "target=cars", "labelled_samples=400"]
    assert "downloads:" not in plan_of(*cars, "download=false")
    assert not hub_server.requests
    assert f"downloads: about {decimal(len(train))}." in plan_of(*cars)
    assert f"downloads: about {decimal(len(train) + len(test))}." in plan_of(*cars, "truth=probe")


def test_a_source_whose_images_cannot_be_fetched_is_said_before_any_network_runs(
    hydra_main, command, hub_server, warned
):
    sound = parquet_of([jpeg(n % 12) for n in range(30)], [0] * 30)
    footer = 8 + int.from_bytes(sound[-8:-4], "little")
    damaged = sound[:4].ljust(len(sound) - footer, b"\0") + sound[-footer:]  # the index, without the images
    serve_mirror(
        hub_server, preset("source", "mini_imagenet"), {"data/train-00000-of-00001.parquet": damaged}
    )
    hydra_main(*command, "source=mini_imagenet", "metrics.names=[rest,logme]", "repeats=2")
    assert [("Cannot read the source mini_imagenet" in text, images) for text, images in warned] == [
        (True, 0)
    ]


def test_the_planned_passes_and_peak_are_those_of_the_run(
    plan_of, hydra_main, tmp_path, forwarded, pixel_files, private_cache, monkeypatch
):
    images = class_folders(tmp_path / "many", each=30)
    saved = [save_checkpoint(name, tmp_path / f"{name}.safetensors", size=96) for name in ARCHITECTURES]
    models = ",".join(f"'{name}'" for name in saved)
    command = [f"hub.models=[{models}]", "target=folder", f"target.path={images}", "metrics.names=[logme]"]
    command += ["resamples=0", "preprocess=squash"]
    monkeypatch.setattr(_disk, "_FEWEST_PASSES", 1)
    plan = plan_of(*command)
    assert "work: 270 passes" in plan
    assert "Not counted" not in plan
    hydra_main(*command)
    assert sum(forwarded) == 270
    assert feature_bytes(private_cache) + max(pixel_files()) == pytest.approx(peak_bytes(plan), rel=0.02)
    assert peak_bytes(plan_of(*command)) == 0
    assert "work: 0 passes" in plan_of(*command, "metrics.names=[knn]")


def test_the_plan_of_a_cluster_s_last_step_loads_no_network(plan_of, command, monkeypatch):
    monkeypatch.setattr(_disk, "_FEWEST_PASSES", 1)
    for module in ("torch", "rest_repro.features._device", "rest_repro.features._engine"):
        monkeypatch.setitem(sys.modules, module, None)
    plan = plan_of(*command, "shards=2")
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
    hydra_main, plan_of, command, forwarded, private_cache
):
    hydra_main(*command, "keep_features=23", "out=first")
    dropped = feature_bytes(private_cache)
    forwarded.clear()
    hydra_main(*command, "keep_features=23", "out=again")
    assert not forwarded
    for table in ("scores", "timings"):
        pd.testing.assert_frame_equal(*(getattr(read_results(one), table) for one in ("first", "again")))
    assert "72 passes" in plan_of(*command, "keep_features=23", "metrics.names=[knn]")
    hydra_main(*command, "keep_features=24", "metrics.names=[knn]")
    assert sum(forwarded) == 72
    assert feature_bytes(private_cache) > dropped + 72 * 64 * 4


def test_logits_are_stored_only_where_the_head_does_not_give_them(flat, toy_models, private_cache):
    def stores_logits():
        (shard,) = shards_in(private_cache)
        return "logits" in np.load(shard).files

    embeddings = embed(flat, toy_models[:1], source="none", preprocess="squash")
    assert not stores_logits()
    network = load(toy_models[0])
    resized = [
        Image.open(flat / path).resize((32, 32), Image.Resampling.BILINEAR) for path in embeddings.paths
    ]
    batch = torch.tensor((np.stack(resized) / 255 - network.mean) / network.std).float().permute(0, 3, 1, 2)
    own = network.module(batch)[1].numpy()
    np.testing.assert_allclose(embeddings.entries[0].load().logits, own, atol=1e-5 * abs(own).max())
    shards_in(private_cache)[0].unlink()
    embed(flat, toy_models[:1], source="none", precision="bfloat16")
    assert stores_logits()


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


def test_a_shard_job_writes_no_pixel_file(hydra_main, command, pixel_files):
    hydra_main(*command, "shards=1", "shard=0")
    assert pixel_files() == [0, 0, 0]


def test_a_shard_job_does_its_other_work_and_fails_with_a_model_s_cause(
    hydra_main, command, forwarded, on_batch, private_cache
):
    def fail_at_first(_):
        if len(forwarded) == 1:
            raise RuntimeError("CUDA error: device lost")

    on_batch(fail_at_first)
    with pytest.raises(SystemExit, match="device lost"):
        hydra_main(*command, "shards=1", "shard=0")
    assert len(shards_in(private_cache)) == 2


@pytest.mark.parametrize(
    ("seconds", "text"), [(3.14, "3.1 seconds"), (7000, "120 minutes"), (9000, "2.5 hours"), (9e5, "10 days")]
)
def test_a_forecast_has_two_figures(seconds, text):
    assert human_time(seconds) == text
