"""The names that timm and torchvision know, and where each keeps its weights."""

import fnmatch
import functools
import importlib.metadata
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from rest_repro._errors import InputError, unknown_name
from rest_repro._store import cache_root, remembered

CATALOG_VERSION = 3
SHIPPED_RELEASES = Path(__file__).with_name("timm_releases.json")  # by experiments/build_catalogue.py
WITH_AUXILIARY_HEADS = ("googlenet", "inception_v3")  # which torchvision may count, and we do not load
# torchvision states a licence only for its SWAG weights, by this address. Its README names that licence.
_TORCHVISION_LICENCES = {"https://github.com/facebookresearch/SWAG/blob/main/LICENSE": "cc-by-nc-4.0"}


class Release(NamedTuple):
    """Where a library publishes one set of weights, and what it states of them."""

    url: str | None
    repo: str | None = None
    filename: str | None = None  # in `repo`, where it is not the usual one
    size: int | None = None  # of the file, in bytes
    parameters: int | None = None
    accuracy: float | None = None  # ImageNet top-1, in percent
    licence: str | None = None


@functools.cache
def library_version(distribution: str) -> str:
    """An installed version, read without importing the library."""
    return importlib.metadata.version(distribution)


def release_of(backend: str, name: str) -> Release:
    """The published weights of a full name."""
    return Release(*(_shipped(backend).get(name) or _catalog(backend, cache_root())["releases"][name]))


def stated_licence(backend: str, name: str) -> str | None:
    """What the installed library says of a full name. The shipped releases do not hold it."""
    release = _catalog(backend, cache_root())["releases"].get(name)
    return Release(*release).licence if release else None


def is_published(backend: str, name: str) -> bool:
    """Whether the installed library has weights under this full name."""
    return name in _shipped(backend) or name in _catalog(backend, cache_root())["releases"]


def with_native_activation(name: str) -> str:
    """timm lists CLIP weights that were trained with QuickGELU twice, and only one name builds that."""
    twin = name.replace("_clip_", "_clip_quickgelu_")
    if twin == name:
        return name
    return twin if twin in (_shipped("timm") or _catalog("timm", cache_root())["releases"]) else name


def full_name(backend: str, name: str, *, pretrained: bool) -> str:
    """The name as the library spells it; if `pretrained`, with the tag of its default weights."""
    if name in _shipped(backend):
        return name
    catalog = _catalog(backend, cache_root())
    defaults, releases = catalog["defaults"], catalog["releases"]
    spelling = {known.lower(): known for known in (*defaults, *releases)}
    wanted = name.lower().removesuffix(".default")
    if wanted not in spelling:
        other = "torchvision" if backend == "timm" else "timm"
        if wanted in _catalog(other, cache_root())["defaults"]:
            raise InputError(f"Unknown {backend} model '{name}'. Did you mean {other}:{wanted}?")
        tagged = "." in name
        raise unknown_name(f"{backend} model", name, releases if tagged else defaults)
    found = spelling[wanted]
    if found in releases or not pretrained:
        return found
    if defaults[found] is None:
        raise InputError(
            f"{backend} publishes no weights for {found}. Give your own as {backend}:{found}@PATH."
        )
    return defaults[found]


def matching_names(backend: str, pattern: str) -> list[str]:
    """The pretrained models that a shell pattern matches, with or without their tags."""
    catalog = _catalog(backend, cache_root())
    names = [
        name
        for name in catalog["releases"]
        if any(fnmatch.fnmatchcase(form.lower(), pattern.lower()) for form in (name, name.partition(".")[0]))
    ]
    if not names:
        raise unknown_name(f"{backend} pattern", pattern, catalog["defaults"])
    return names


@functools.cache
def _shipped(backend: str) -> dict[str, Any]:
    """The releases that are known without importing the library, which takes seconds."""
    if backend != "timm":
        return {}
    shipped = json.loads(SHIPPED_RELEASES.read_bytes())
    installed, listed = (
        [int(part) for part in re.findall(r"\d+", version)[:3]]
        for version in (library_version("timm"), shipped["timm"])
    )
    # timm keeps its names, but an older one lacks some.
    return shipped["releases"] if installed >= listed else {}


@functools.cache
def _catalog(backend: str, root: Path) -> dict[str, Any]:
    # `root` is only part of the key, so that a process with several caches writes the entry to each.
    read = _read_timm if backend == "timm" else _read_torchvision
    return remembered(("catalog", backend, library_version(backend), CATALOG_VERSION), read)


@functools.cache  # timm copies every config that it is asked for, which is slow
def _read_timm() -> dict[str, Any]:
    import timm

    releases = {}
    for name in timm.list_pretrained():
        config = timm.get_pretrained_cfg(name)
        releases[name] = Release(
            config.url or None, config.hf_hub_id or None, config.hf_hub_filename, licence=config.license
        )
    defaults = {}
    for architecture in timm.list_models():
        config = timm.get_pretrained_cfg(architecture)
        name = f"{architecture}.{config.tag}" if config and config.tag else architecture
        defaults[architecture] = name if name in releases else None
    return {"defaults": defaults, "releases": releases}


def _read_torchvision() -> dict[str, Any]:
    from torchvision import models

    defaults, releases = {}, {}
    for architecture in models.list_models(models):
        options = models.get_model_weights(architecture)
        defaults[architecture] = f"{architecture}.{options.DEFAULT.name}"
        for weights in options:
            meta = weights.meta
            releases[f"{architecture}.{weights.name}"] = Release(
                weights.url,
                size=round(meta["_file_size"] * 2**20) if "_file_size" in meta else None,
                parameters=meta.get("num_params"),
                accuracy=meta.get("_metrics", {}).get("ImageNet-1K", {}).get("acc@1"),
                licence=_TORCHVISION_LICENCES.get(meta.get("license")),
            )
    return {"defaults": defaults, "releases": releases}
