"""Write and read result folders. A folder is replaced whole, so it is never half old and half new."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from rest_repro._errors import InputError
from rest_repro.results._manifest import FORMAT_VERSION
from rest_repro.results._results import Results
from rest_repro.results._tables import TABLE_COLUMNS, read_table, write_csv

_MANIFEST = "manifest.json"
# What a file manager leaves in any folder that it has shown.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def read_results(folder: str | os.PathLike[str]) -> Results:
    """Open a result folder. Each CSV becomes the DataFrame of its name, and `.manifest` is a dictionary."""
    path = Path(folder).expanduser()
    manifest = _read_manifest(path)
    if manifest is None:
        raise InputError(f"{path} is not a result folder: it has no readable {_MANIFEST}.")
    if manifest["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {manifest['format_version']}, and this release reads "
            f"{FORMAT_VERSION}. Upgrade rest_repro."
        )
    tables = {}
    for name in TABLE_COLUMNS:
        try:
            tables[name] = read_table(name, path / f"{name}.csv")
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {path / name}.csv: {error}") from error
    return Results(**tables, manifest=manifest)


def check_destination(folder: Path) -> None:
    """Refuse, before any long work, a place where results cannot go or would overwrite something else."""
    place = folder.resolve()
    advice = f"Name a new folder, such as {folder / 'ranking'}."
    if place.is_dir():
        if Path.cwd().is_relative_to(place) or os.path.ismount(place):
            raise InputError(f"A result folder is replaced whole, and {place} is in use. {advice}")
        if any(entry.name not in _LITTER for entry in place.iterdir()) and _read_manifest(place) is None:
            raise InputError(f"{folder} holds other files and is not a result folder. {advice}")
    elif place.exists():
        raise InputError(f"{folder} is a file. Name a folder for the results.")
    parent = next(parent for parent in place.parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write results under {parent}. Name another folder.")


@contextmanager
def result_folder(results: Results, folder: Path) -> Iterator[Path]:
    """Write `results` beside `folder`, let the caller add files, then swap the whole into place."""
    check_destination(folder)
    folder = folder.resolve()
    staging = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.partial")
    staging.mkdir(parents=True)
    try:
        for name in TABLE_COLUMNS:
            write_csv(getattr(results, name), staging / f"{name}.csv")
        yield staging
        manifest = _without_home(results.manifest | {"files": _files_under(staging)})
        text = json.dumps(manifest, indent=1, ensure_ascii=False, default=str)
        (staging / _MANIFEST).write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
        _swap(staging, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _swap(staging: Path, folder: Path) -> None:
    retired = folder.with_name(f".{folder.name}.replaced")
    lock = folder.with_name(f".{folder.name}.lock")
    with FileLock(lock):
        # A kill between the two renames below leaves the old folder under its retired name.
        if retired.exists() and not folder.exists():
            retired.rename(folder)
        shutil.rmtree(retired, ignore_errors=True)
        if folder.exists():
            _keep_users_files(folder, staging)
            folder.rename(retired)
        staging.rename(folder)
        shutil.rmtree(retired, ignore_errors=True)
    lock.unlink(missing_ok=True)


def _keep_users_files(old: Path, new: Path) -> None:
    ours = {_MANIFEST, *(_read_manifest(old) or {}).get("files", [])}
    for name in set(_files_under(old)) - ours:
        kept = new / name
        while kept.exists():
            kept = kept.with_stem(f"{kept.stem}-yours")
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(old / name, kept, follow_symlinks=False)


def _files_under(folder: Path) -> list[str]:
    found = (path for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def _read_manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and {"format_version", "hubs"} <= set(manifest) else None


def _without_home(value: Any) -> Any:
    """Result folders get shared, and a home folder's path holds the user's name."""
    if isinstance(value, dict):
        return {key: _without_home(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_home(item) for item in value]
    return value.replace(f"{Path.home()}{os.sep}", f"~{os.sep}") if isinstance(value, str) else value
