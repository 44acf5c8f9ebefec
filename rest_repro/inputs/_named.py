"""Choose the route to a named set: the user's copy, the cache, the original host, or a mirror."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rest_repro._errors import InputError, UnavailableError, unknown_name
from rest_repro._progress import log
from rest_repro._store import cache_root, downloads_folder, folder_size
from rest_repro.inputs._archives import install, work_folder
from rest_repro.inputs._image_set import ImageSet
from rest_repro.inputs._layouts import LAYOUTS, Layout
from rest_repro.inputs._mirror import Mirror
from rest_repro.inputs._spec import DataSpec, location

# What a file of the wrong shape makes a layout's reader raise.
_DAMAGE = (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, pickle.PickleError)
# A mirror is unpacked file by file, and the datasets library writes none larger.
_LARGEST_PARQUET = 500_000_000


class Access(NamedTuple):
    """How a set would be opened."""

    route: str
    present: bool = True
    size: int | None = 0  # bytes still to download; None if unknown
    scratch: int = 0  # more bytes, which are needed only while it is unpacked


@dataclass(frozen=True)
class _Route:
    description: str
    present: bool
    open: Callable[[DataSpec], ImageSet]
    mirror: Mirror | None = None
    from_given_path: bool = False


def access_to_named(spec: DataSpec, sampled: int, *, download: bool, ask: bool) -> Access:
    if not (routes := _routes(spec, download=download)):
        return Access("not on this machine", False, None)
    route = routes[0]
    description = route.description if route.present or download else "not on this machine"
    if route.mirror and (download or not route.present):
        size = route.mirror.download_size(sampled, ask=ask and download)
        scratch = 0 if spec.row_groups else min(size or 0, _LARGEST_PARQUET)
        return Access(description, route.present, size, scratch)
    if route.present or spec.archive_bytes is None:
        return Access(description, route.present, 0 if route.present else None)
    # The archives, less what an earlier run fetched, lie beside their contents for a while.
    fetched = folder_size(work_folder(LAYOUTS[str(spec.layout)], downloads_folder("datasets")))
    return Access(description, False, spec.archive_bytes, max(0, spec.archive_bytes - fetched))


def open_named(spec: DataSpec, splits: list[str], *, download: bool) -> list[ImageSet]:
    """These splits from one copy, since two copies may split the images or name the classes differently."""
    failures: list[str] = []
    for route in _routes(spec, download=download):
        if not (route.present or download):
            break
        if failures:
            log.warning("%s: %s Trying the %s.", spec.name, failures[-1], route.description)
        try:
            opened = [route.open(replace(spec, split=split)) for split in splits]
        except UnavailableError as error:
            failures.append(str(error))
            continue
        except OSError as error:
            failures.append(
                f"Cannot store {spec.name} in {cache_root()} ({error.strerror or error}). "
                "Make room, or set REST_REPRO_CACHE elsewhere."
            )
            continue
        images = opened[-1]
        if failures:
            images.notes.append(f"Used the {route.description}, since the first choice failed: {failures[0]}")
        if spec.path and not route.from_given_path:
            images.notes.append(f"The given path does not hold {spec.name}, so the {images.route} is used.")
        if spec.classes and images.class_count not in (None, spec.classes):
            images.notes.append(f"This copy has {images.class_count} classes, not the usual {spec.classes}.")
        return opened
    cause = " ".join(failures) or "It is not on this machine" + ("." if download else ", and download=false.")
    mirror = f", or allow a download from huggingface.co/datasets/{spec.mirror}" if spec.mirror else ""
    role, holds = "target" if spec.classes else "source", LAYOUTS.get(spec.layout or "", "its images")
    raise UnavailableError(
        f"Cannot get {spec.name}. {cause}\nSet {role}.path to a folder that holds {holds}{mirror}."
    )


def _routes(spec: DataSpec, *, download: bool) -> list[_Route]:
    """The ways to get the set, the best first."""
    if spec.layout and spec.layout not in LAYOUTS:
        raise unknown_name("layout", spec.layout, LAYOUTS)
    layout, given, cache = LAYOUTS.get(spec.layout or ""), location(spec), downloads_folder("datasets")
    routes = []
    if layout:
        # People name the set's own folder as often as the root above it.
        above = [given.absolute().parent] if given and given.absolute().name == layout.folder else []
        if own := next(filter(layout.is_in, [given, *above] if given else []), None):
            read = partial(_read, layout, own, "your copy")
            return [_Route(f"your copy in {own}", True, read, from_given_path=True)]
        # The user's own copies may lie in the cache's datasets/ too, so that folder is only ever read.
        stored = next(filter(layout.is_in, (cache, cache_root() / "datasets")), None)
        if stored or spec.archives:
            read = partial(_read, layout, stored or cache, "original download")
            where = "original files, in the cache" if stored else "download from the original host"
            routes.append(_Route(where, bool(stored), read))
    if spec.mirror:
        mirror = partial(Mirror, root=cache, download=download)
        present = mirror(spec).is_cached()
        description = (
            f"mirror {spec.mirror}, in the cache" if present else f"download from the mirror {spec.mirror}"
        )
        if present and spec.row_groups and download:
            description += ", except row groups that were not sampled before"
        route = _Route(description, present, lambda part: mirror(part).open(), mirror(spec))
        routes.insert(0 if spec.prefer_mirror else len(routes), route)
    if spec.mirror_note and download and not spec.prefer_mirror:
        return routes  # A mirror that differs, even a cached one, serves only while the original fails.
    return sorted(routes, key=lambda route: not route.present)


def _read(layout: Layout, root: Path, route: str, spec: DataSpec) -> ImageSet:
    if root == downloads_folder("datasets") and not layout.is_in(root):
        install(spec.archives, layout, root)
    folder = root.absolute() / layout.folder
    try:
        images = layout.read(folder, spec.split)
    except _DAMAGE as error:
        raise InputError(
            f"{folder} is incomplete or damaged ({error}). Replace it, or remove it to download {spec.name}."
        ) from error
    return replace(images, name=spec.name, route=f"{route}, in torchvision's layout")
