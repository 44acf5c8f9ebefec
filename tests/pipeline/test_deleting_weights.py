"""A search deletes its losers' weights from a made-up Hugging Face cache, and nobody else's."""

import hashlib
import json
import math
import os

import pytest
from huggingface_hub import constants, scan_cache_dir

from rest_repro import models
from rest_repro.models._repository import Repository
from rest_repro.search import _downloads

COMMIT, OTHER_COMMIT = "c0" * 20, "d1" * 20
WEIGHTS = "model.safetensors"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Reached through a link, as a cache on another disk often is."""
    (tmp_path / "disk" / "blobs").mkdir(parents=True)
    (tmp_path / "disk" / "blobs" / ".huggingface-shared-blobs").write_text("1\n")
    (tmp_path / "hub").symlink_to("disk")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "disk"


def add(cache, repository, name, content, commit=COMMIT):
    """As the client does: a snapshot links to its repository's blob, and that to one that all share."""
    digest, root = hashlib.sha256(content).hexdigest(), cache / f"models--some--{repository}"
    shared, blob = cache / "blobs" / digest[:2] / digest, root / "blobs" / digest
    file = root / "snapshots" / commit / name
    for path in (shared, blob, file):
        path.parent.mkdir(parents=True, exist_ok=True)
    shared.write_bytes(content)
    with shared.with_suffix(".refs").open("a") as references:
        print(blob.relative_to(cache), file=references)
    for link, target in ((blob, shared), (file, blob)):
        if not link.is_symlink():
            link.symlink_to(os.path.relpath(target, link.parent))
    return file


@pytest.fixture
def fetch_and_drop(cache, monkeypatch):
    """Let a search fetch these files of some/loser, and drop that model when the limit is passed."""

    def run(files):
        def download(_):
            return [add(cache, "loser", name, content) for name, content in files.items()][-1].parent

        monkeypatch.setattr(Repository, "download", download)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)  # for the model card
        monkeypatch.setattr(_downloads, "_MOST_BYTES", 0)
        specs = models.parse_models([f"timm:test_resnet@hf:some/loser#revision={COMMIT}"])
        downloads = _downloads.Downloads(specs, download=True)
        assert downloads.next(math.inf), downloads.failures
        downloads.trim([specs[0].name])
        assert scan_cache_dir(cache).warnings == []
        return sorted(path.name for path in cache.glob(f"*loser/snapshots/{COMMIT}/*"))

    return run


def test_a_losers_weights_free_their_room(cache, fetch_and_drop):
    assert fetch_and_drop({WEIGHTS: b"weights"}) == []
    assert scan_cache_dir(cache).size_on_disk == 0


@pytest.mark.parametrize(("repository", "commit"), [("other", COMMIT), ("loser", OTHER_COMMIT)])
def test_another_repository_or_revision_keeps_the_blob_it_shares(cache, fetch_and_drop, repository, commit):
    theirs = add(cache, repository, WEIGHTS, b"weights", commit)
    assert fetch_and_drop({WEIGHTS: b"weights"}) == []
    assert theirs.read_bytes() == b"weights"


def test_files_that_were_there_before_the_search_stay(cache, fetch_and_drop):
    index = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}).encode()
    add(cache, "loser", f"{WEIGHTS}.index.json", index)
    add(cache, "loser", "1.safetensors", b"first")
    assert fetch_and_drop({"2.safetensors": b"second"}) == ["1.safetensors", f"{WEIGHTS}.index.json"]
