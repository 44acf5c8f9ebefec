"""The folders that a user keeps. Each is replaced whole, so it is never half old and half new."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from filelock import FileLock

from rest_repro._errors import FatalError, InputError

MANIFEST = "manifest.json"
# What a file manager leaves in any folder that it has shown.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}

Schema = TypeVar("Schema")


@dataclass(frozen=True)
class FolderKind:
    """A folder with a versioned manifest, whose `files` lists what is ours in it."""

    name: str
    marker: str  # a key that only this kind of manifest has
    version: int

    def manifest(self, folder: Path) -> dict[str, Any] | None:
        """None if `folder` is not of this kind."""
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
        except (OSError, ValueError):
            return None
        return (
            manifest
            if isinstance(manifest, dict) and {"format_version", self.marker} <= set(manifest)
            else None
        )

    def read(self, folder: Path, schema: type[Schema]) -> tuple[dict[str, Any], Schema]:
        """The manifest as it is stored, and as its checked type."""
        manifest = self.manifest(folder)
        if manifest is None:
            raise InputError(f"{folder} is not a {self.name}: it has no readable {MANIFEST} of one.")
        if manifest["format_version"] not in range(1, self.version + 1):
            raise InputError(
                f"{folder} has format version {manifest['format_version']}, and this release reads up to "
                f"{self.version}. Upgrade rest_repro."
            )
        try:
            return manifest, msgspec.convert(manifest, schema)
        except msgspec.ValidationError as error:
            raise InputError(f"{folder / MANIFEST} is damaged: {error}.") from error

    def check_destination(self, folder: Path) -> None:
        """Refuse, before any long work, a place that cannot be written or that holds something else."""
        place = folder.resolve()
        advice = f"Name a new folder, such as {folder / 'new'}."
        if place.is_dir():
            if Path.cwd().is_relative_to(place) or os.path.ismount(place):
                raise InputError(f"A {self.name} is replaced whole, and {place} is in use. {advice}")
            if any(entry.name not in _LITTER for entry in place.iterdir()) and self.manifest(place) is None:
                raise InputError(f"{folder} holds other files and is not a {self.name}. {advice}")
        elif place.exists():
            raise InputError(f"{folder} is a file. Name a folder.")
        parent = next(parent for parent in place.parents if parent.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise InputError(f"Cannot write under {parent}. Name another folder.")

    @contextmanager
    def replacing(self, folder: Path) -> Iterator[Path]:
        """Yield an empty folder beside `folder`, and swap it into place once the caller has filled it."""
        self.check_destination(folder)
        place = folder.resolve()
        staging = place.with_name(f".{place.name}.{uuid.uuid4().hex[:8]}.partial")
        try:
            staging.mkdir(parents=True)
            yield staging
            self._swap(staging, place)
        except OSError as error:
            raise FatalError(
                f"Cannot write {folder} ({error.strerror or error}). Make room there, or name another folder."
            ) from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _swap(self, staging: Path, folder: Path) -> None:
        retired = folder.with_name(f".{folder.name}.replaced")
        lock = folder.with_name(f".{folder.name}.lock")
        with FileLock(lock):
            # A kill between the two renames below leaves the old folder under its retired name.
            if retired.exists() and not folder.exists():
                retired.rename(folder)
            shutil.rmtree(retired, ignore_errors=True)
            if folder.exists():
                self._keep_users_files(folder, staging)
                folder.rename(retired)
            staging.rename(folder)
            shutil.rmtree(retired, ignore_errors=True)
        lock.unlink(missing_ok=True)

    def _keep_users_files(self, old: Path, new: Path) -> None:
        ours = {MANIFEST, *(self.manifest(old) or {}).get("files", [])}
        for name in set(files_under(old)) - ours:
            kept = new / name
            while kept.exists():
                kept = kept.with_stem(f"{kept.stem}-yours")
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(old / name, kept, follow_symlinks=False)


def files_under(folder: Path) -> list[str]:
    found = (path for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def without_home(value: Any) -> Any:
    """These folders get shared, and a home folder's path holds the user's name."""
    if isinstance(value, dict):
        return {key: without_home(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_home(item) for item in value]
    return value.replace(f"{Path.home()}{os.sep}", f"~{os.sep}") if isinstance(value, str) else value
