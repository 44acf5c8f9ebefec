"""Stand-ins for Table 1's files in their real layouts, and a copy of the program that finds them on loopback.

The copy's code is unchanged. Only addresses, checksums and sizes differ: in `conf/`, in the pinned
hashes, and in the list of torchvision's files that the program keeps in its cache.
"""

import hashlib
import io
import os
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import safetensors.torch
import tiny_sets
import torch
import yaml
from made_images import encoded
from torchvision.models import get_model
from toys import picture

from rest_repro._presets import CONF, read_preset
from rest_repro.inputs import DataSpec

MARK = "REHEARSAL with made-up weights and images: not a result"
TARGETS = read_preset("target", "paper")["each"]
HUBS = read_preset("hub", "cnn_both")["each"]
TRAIN = 16


def serve_weights(server, program, cache, down=None):
    """Each real architecture with random weights, under torchvision's kind of file name.

    With `down`, an address that nothing answers at, the models that timm has a copy of are only there.
    """
    from rest_repro._files import digest_of
    from rest_repro._store import Store
    from rest_repro.models import _catalog, _copies

    catalog = _catalog._read_torchvision()
    pins = program / "rest_repro" / "published" / "checkpoints.csv"
    table = pd.read_csv(pins)
    names = {entry["model"].partition(":")[2] for hub in HUBS for entry in read_preset("hub", hub)["models"]}
    for seed, name in enumerate(sorted(names)):
        state, release = _checkpoint(name.partition(".")[0], seed), catalog["releases"][name]
        if down and (copy := _copies.TIMM_COPIES.get(name)):
            content = safetensors.torch.save(state)
            tiny_sets.serve_model(server, f"timm/{copy}", content)
            url = f"{down}/models/{name}-0123abcd.pth"
        else:
            torch.save(state, buffer := io.BytesIO())
            content = buffer.getvalue()
            url = server.add(f"models/{name}-{hashlib.sha256(content).hexdigest()[:8]}.pth", content)
        table.loc[table["address"] == release.url, "sha256"] = hashlib.sha256(content).hexdigest()
        catalog["releases"][name] = release._replace(url=url, size=len(content))
    table.to_csv(pins, index=False)
    question = "catalog", "torchvision", _catalog.library_version("torchvision"), _catalog.CATALOG_VERSION
    Store("facts", cache).write(digest_of(*question), catalog)


def _checkpoint(architecture, seed):
    torch.manual_seed(seed)
    options = {"init_weights": False} if architecture in ("googlenet", "inception_v3") else {}
    model = get_model(architecture, **options)
    # Norms that have seen no batch would let the activations overflow or vanish.
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            if name.endswith(".bn3"):  # without this, a deep untrained ResNet amplifies rounding errors
                layer.weight.data *= 0.1
    model.eval()
    for layer in model.modules():
        layer.training = isinstance(layer, torch.nn.BatchNorm2d)
    images = np.stack([np.asarray(picture(n, n, 96)) for n in range(4)])
    with torch.no_grad():
        model(torch.tensor(images).permute(0, 3, 1, 2) / 58 - 2)
    return model.state_dict()


def copy_program(folder):
    root = CONF.parent
    for part in ("rest_repro", "conf"):
        shutil.copytree(root / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    return folder


def serve_images(server, program):
    """Every set holds the same few pictures, so each network runs once and the downloads take the time."""
    splits = {"train": range(12), "val": range(12, TRAIN), "test": range(TRAIN, 20), "trainval": range(TRAIN)}

    def pixels(n):
        return np.asarray(picture(n % TRAIN, n % 2, 32))

    with patch.multiple(tiny_sets, SPLITS=splits, ALL=range(20), grey=pixels):
        for name in TARGETS:
            _serve_set(server, program / "conf" / "target" / f"{name}.yaml", tiny_sets.jpeg)
    source = program / "conf" / "source" / "mini_imagenet.yaml"
    _serve_set(server, source, lambda n: encoded(np.asarray(picture([1, n], n)), "JPEG"))


def _serve_set(server, file, image):
    preset = yaml.safe_load(file.read_text())
    spec = DataSpec(**preset)
    preset |= {"train_images": TRAIN, "mirror_bytes": None} | ({"classes": 2} if spec.classes else {})
    if spec.archives:
        archives = tiny_sets.archives_of(spec.layout)
        preset["archive_bytes"] = sum(map(len, archives.values()))
        for entry in preset["archives"]:
            content = archives[name := entry["url"].rpartition("/")[2]]
            entry["url"] = server.add(f"archives/{name}", content)
            entry |= {"md5": hashlib.md5(content).hexdigest()} if "md5" in entry else {}
    if spec.prefer_mirror or not spec.archives:
        halves = (range(TRAIN // 2), range(TRAIN // 2, TRAIN))
        columns = spec.image_column, spec.label_column
        parts = (tiny_sets.parquet_of(map(image, one), [n % 2 for n in one], *columns) for one in halves)
        files = {f"data/train-0000{place}-of-00002.parquet": part for place, part in enumerate(parts)}
        tiny_sets.serve_mirror(server, spec, files)
    file.write_text(yaml.safe_dump(preset))


def environment(server, scratch: Path):
    """Nothing of the user's is read or written. As the proxy, the server also gets any address left over."""
    kept = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith("HF_") and not key.lower().endswith("_proxy")
    }
    return kept | {
        "PYTHONPATH": os.pathsep.join(map(str, (scratch / "program", Path(__file__).parents[1]))),
        "REST_REPRO_CACHE": str(scratch / "cache"),
        "TORCH_HOME": str(scratch / "torch"),
        "HF_HOME": str(scratch / "huggingface"),
        "HF_ENDPOINT": server.url,
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "HTTPS_PROXY": server.url,
    }


def overrides(scratch):
    return ["+experiment=table1", f"out={scratch / 'out'}", f"experiment.title='{MARK}'"]
