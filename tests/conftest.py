import gc
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import no_network
import pytest

SHARED_IMAGES = Path(__file__).resolve().parents[2] / "shared" / "images"

# With torch and timm loaded, the default of 700 spends a tenth of the time in the garbage collector.
gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A quick test and its fixtures reach nothing but loopback. The processes it starts are not watched."""
    if item.get_closest_marker("slow"):
        return (yield)
    # Nor does it see the weights that this machine happens to have.
    with no_network.loopback_only(), TemporaryDirectory() as empty, pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", empty)
        patch.setenv("HF_HUB_CACHE", empty)
        return (yield)


@pytest.fixture(autouse=True)
def no_refused_connection():
    """Fail even where the code under test caught the refusal, or met it in another thread."""
    yield
    hosts = no_network.refused.copy()
    no_network.refused.clear()
    assert not hosts, f"A quick test reached for {hosts}."


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """Every test starts with an empty cache of its own."""
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("REST_REPRO_CACHE", os.fspath(cache))
    return cache


@pytest.fixture
def few_steps(monkeypatch):
    """Shortens the runs of `finetune`. Returns the short recipe's values, which a test may change."""
    from rest_repro._presets import read_preset
    from rest_repro.train import _transfer

    values = read_preset("truth", "short") | {"steps": 4}
    monkeypatch.setattr(_transfer, "read_preset", lambda *_: values)
    monkeypatch.setattr(_transfer, "_SMALL_LONGER", 1)
    return values


@pytest.fixture(scope="session")
def shared_images():
    if not SHARED_IMAGES.is_dir():
        pytest.skip("needs the sample photographs in ../shared/images, which may not be redistributed")
    return SHARED_IMAGES
