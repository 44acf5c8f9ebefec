import os
from pathlib import Path

import pytest

SHARED_IMAGES = Path(__file__).resolve().parents[2] / "shared" / "images"


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """Every test starts with an empty cache of its own."""
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("REST_REPRO_CACHE", os.fspath(cache))
    return cache


@pytest.fixture(scope="session")
def shared_images():
    if not SHARED_IMAGES.is_dir():
        pytest.skip("needs the sample photographs in ../shared/images, which may not be redistributed")
    return SHARED_IMAGES
