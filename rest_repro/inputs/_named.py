"""Choose the route to a named set: the user's copy, the cache, the original host, or a mirror."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rest_repro._errors import InputError, UnavailableError, unknown_name
from rest_repro._progress import log
from rest_repro._store import cache_root, downloads_folder
from rest_repro.inputs._archives import install
from rest_repro.inputs._folder import open_folder
from rest_repro.inputs._image_set import ImageSet
from rest_repro.inputs._layouts import LAYOUTS, Layout
from rest_repro.inputs._mirror import Mirror
from rest_repro.inputs._spec import DataSpec, location


@dataclass(frozen=True)
class _Route:
    words: str
    present: bool
    size: int | None  # bytes still to download
    open: Callable[[DataSpec], ImageSet]


def plan_named(spec: DataSpec, *, download: bool) -> tuple[str, int | None]:
    routes = _routes(spec, download=download)
    if routes and (routes[0].present or download):
        return routes[0].words, routes[0].size
    return "not on this machine", routes[0].size if routes else None


def open_named(spec: DataSpec, *, download: bool) -> ImageSet:
    return _open_by_one_route(spec, [spec.split], download=download)[0]


def open_named_pair(spec: DataSpec, *, download: bool) -> list[ImageSet]:
    """Train and test from one copy, since two copies may split the images or name the classes differently."""
    return _open_by_one_route(replace(spec, split="train"), ["train", "test"], download=download)


def _open_by_one_route(spec: DataSpec, splits: list[str], *, download: bool) -> list[ImageSet]:
    failures: list[str] = []
    for route in _routes(spec, download=download):
        if not (route.present or download):
            break
        if failures:
            log.warning("%s: %s Trying the %s.", spec.name, failures[-1], route.words)
        try:
            opened = [route.open(replace(spec, split=split)) for split in splits]
        except UnavailableError as error:
            failures.append(str(error))
            continue
        except OSError as error:
            raise UnavailableError(
                f"Cannot store {spec.name} in {cache_root()} ({error.strerror or error}). "
                "Make room, or set REST_REPRO_CACHE elsewhere."
            ) from error
        for images in opened:
            images.name = spec.name
        images = opened[0]
        if failures:
            images.notes.append(f"Used the {route.words}, since the first choice failed: {failures[0]}")
        if spec.path and not images.route.startswith("your"):
            images.notes.append(f"The given path does not hold {spec.name}, so the {images.route} is used.")
        if spec.classes and images.class_count not in (None, spec.classes):
            images.notes.append(f"This copy has {images.class_count} classes, not the usual {spec.classes}.")
        return opened
    cause = " ".join(failures) or "It is not on this machine" + ("." if download else ", and download=false.")
    raise UnavailableError(f"Cannot get {spec.name}. {cause}\n{_remedy(spec)}")


def _remedy(spec: DataSpec) -> str:
    holds = str(_layout(spec) or "its images")
    mirror = f", or allow a download from huggingface.co/datasets/{spec.mirror}" if spec.mirror else ""
    role = "target" if spec.classes else "source"
    return f"Set {role}.path to a folder that holds {holds}{mirror}."


def _layout(spec: DataSpec) -> Layout | None:
    if spec.layout and spec.layout not in LAYOUTS:
        raise unknown_name("layout", spec.layout, LAYOUTS)
    return LAYOUTS[spec.layout] if spec.layout else None


def _routes(spec: DataSpec, *, download: bool) -> list[_Route]:
    """The ways to get the set, the best first."""
    layout, given, cache = _layout(spec), location(spec), downloads_folder("datasets")
    if given and layout is None:
        return [_Route(f"your images in {given}", True, 0, partial(_read_folder, folder=given))]
    if given and layout:
        # People name the set's own folder as often as the root above it.
        for root in (given, *[given.absolute().parent] * (given.absolute().name == layout.folder)):
            if layout.is_in(root):
                read = partial(_read, layout=layout, root=root, route="your copy")
                return [_Route(f"your copy in {root}", True, 0, read)]

    routes = []
    if layout and (spec.archives or layout.is_in(cache)):
        present = layout.is_in(cache)
        words = "original files, in the cache" if present else "download from the original host"
        size = 0 if present else spec.archive_bytes
        routes.append(_Route(words, present, size, partial(_download, layout=layout, cache=cache)))
    if spec.mirror:
        mirror = partial(Mirror, root=cache, download=download)
        present = mirror(spec).is_cached()
        words, size = f"download from the mirror {spec.mirror}", spec.mirror_bytes
        if present and spec.row_groups and download:
            words, size = f"mirror {spec.mirror}, in the cache but for row groups not drawn before", None
        elif present:
            words, size = f"mirror {spec.mirror}, in the cache", 0
        route = _Route(words, present, size, lambda part: mirror(part).open())
        routes.insert(0 if spec.prefer_mirror else len(routes), route)
    return sorted(routes, key=lambda route: not route.present)


def _read_folder(spec: DataSpec, folder: Path) -> ImageSet:
    images = open_folder(folder, spec.name, spec.split)
    images.route = "your folder"
    return images


def _download(spec: DataSpec, layout: Layout, cache: Path) -> ImageSet:
    if not layout.is_in(cache):
        install(spec.archives, layout, cache)
    return _read(spec, layout, cache, "original download")


def _read(spec: DataSpec, layout: Layout, root: Path, route: str) -> ImageSet:
    folder = root.absolute() / layout.folder
    try:
        images = layout.read(folder, spec.split)
    except (
        OSError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        pickle.PickleError,
    ) as error:
        raise InputError(
            f"{folder} is incomplete or damaged ({error}). Replace it, or remove it to download {spec.name}."
        ) from error
    images.route = f"{route}, in torchvision's layout"
    return images
