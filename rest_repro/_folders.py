"""The folders that a user keeps: which places may be written to, and how they are read and replaced."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from safetensors import SafetensorError

from rest_repro import _staging
from rest_repro._errors import FatalError, FatalInputError, InputError
from rest_repro._files import files_under as files_under
from rest_repro._files import is_held_open, is_own_output
from rest_repro._staging import MANIFEST as MANIFEST
from rest_repro._store import is_cleared_with_cache

# What a file manager, git, Hydra or a job's log leaves in a folder that is otherwise new.
_INCIDENTAL = {
    ".DS_Store",
    "Thumbs.db",
    "desktop.ini",
    ".git",
    ".gitattributes",
    ".gitignore",
    ".gitkeep",
    ".hydra",
}
_LOG_EXTENSIONS = (".log", ".out", ".err")

Schema = TypeVar("Schema")


@dataclass(frozen=True)
class FolderKind:
    """A folder with a versioned manifest, whose `files` lists what is ours in it."""

    name: str
    marker: str  # a key that only this kind of manifest has
    version: int

    def manifest(self, folder: Path) -> dict[str, Any] | None:
        """None if `folder` is not of this kind. A save that a kill interrupted is finished first."""
        self._recover(_real(folder))
        return self._stored_manifest(folder)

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

    @contextmanager
    def reading(self, folder: Path) -> Iterator[None]:
        """Raise if another run replaces the files while the block reads them."""
        self._recover(_real(folder))
        before = _manifest_stamp(folder)
        try:
            yield
        finally:
            if _changed_since(before, folder):
                raise InputError(f"Another run wrote to {folder} while it was read. Read it again.")

    def check_destination(self, folder: Path) -> None:
        """Refuse, before any long work, a place that cannot be written or that holds something else."""
        while True:
            self._recover(_real(folder))
            before = _manifest_stamp(folder)
            if not (refusal := next(self._refusals(folder), None)):
                return
            if not _changed_since(before, folder):  # or else the cause may be another run's save
                raise FatalInputError(refusal)

    @contextmanager
    def replacing(self, folder: Path) -> Iterator[Path]:
        """Yield an empty folder. Once the caller has filled it, its files replace ours in `folder`.

        A file that the new manifest's `files` does not list is a template for the user to fill in. It is
        replaced or deleted only while it is unchanged.
        """
        self.check_destination(folder)
        place = _real(folder)
        try:
            with _staging.staging_in(place) as staging:
                yield staging
                with _staging.locked(place):
                    # Another run may have saved here in the meantime.
                    _staging.finish_commit(place)
                    if refusal := next(self._protected_files(folder), None):
                        raise FatalInputError(refusal)
                    _staging.commit(staging, place)
        except (OSError, SafetensorError) as error:
            # safetensors gives the system's error only in its text.
            code = re.search(r"\(os error (\d+)\)", str(error))
            if isinstance(error, SafetensorError) and not code:
                raise
            cause = os.strerror(int(code[1])) if code else getattr(error, "strerror", None) or error
            raise FatalError(
                f"Cannot write {folder} ({cause}). Make room on its disk, or name another folder."
            ) from error

    def _stored_manifest(self, folder: Path) -> dict[str, Any] | None:
        manifest = _staging.read_manifest(folder)
        return manifest if {"format_version", self.marker} <= set(manifest) else None

    def _recover(self, place: Path) -> None:
        try:
            if _staging.is_mid_commit(place):
                with _staging.locked(place):
                    _staging.finish_commit(place)
        except OSError as error:
            raise FatalInputError(
                f"A run has not finished saving {place}, and this one cannot finish it "
                f"({error.strerror or error}). Open it once with the right to write there, or open a copy."
            ) from error
        if self._stored_manifest(_staging.swapped_out(place)) and not _holds_other_files(place):
            with suppress(OSError):  # `check_destination` says where the folder is
                _staging.restore_swapped_out(place)

    def _refusals(self, folder: Path) -> Iterator[str]:
        place = _real(folder)
        if is_cleared_with_cache(folder):
            yield (
                f"{folder} is in the cache, where rest-rank --clear-cache would delete it. "
                "Name a folder outside it."
            )
        manifest = self._stored_manifest(place)
        nearest = next(path for path in (place, *place.parents) if os.path.lexists(path))
        if nearest == place and not place.is_dir():
            yield f"{folder} is a file. Name a folder."
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            if nearest == place:
                yield f"{folder} is read-only. Make it writable, or name another folder."
            yield f"Cannot write under {nearest}. Name another folder."
        if manifest is None and _holds_other_files(place):
            yield (
                f"{folder} holds other files and is not a {self.name}. "
                f"Name a new folder, such as {folder / 'new'}."
            )
        if manifest is None and _staging.read_manifest(old := _staging.swapped_out(place)):
            yield f"An interrupted run left the earlier {folder} at {old}. Move it, or name another folder."
        yield from self._protected_files(folder)

    def _protected_files(self, folder: Path) -> Iterator[str]:
        """Why the files that a save would replace must stay."""
        if os.path.lexists(folder / MANIFEST) and self._stored_manifest(folder) is None:
            yield f"{folder / MANIFEST} is not that of a {self.name}. Name another folder."
        for path in (folder / name for name in (MANIFEST, *_staging.listed_files(folder))):
            if not os.path.lexists(path):
                continue
            if not _staging.is_plain_file(path):
                yield (
                    f"{path} is now a link or a folder, and saving would overwrite it. "
                    "Move it, or name another folder."
                )
            elif not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
                yield f"{path} is read-only. Make it writable, or name another folder."
            elif is_own_output(path):
                yield f"The output is redirected to {path}, which saving replaces. Redirect it elsewhere."


def _real(folder: Path) -> Path:
    return Path(os.path.realpath(folder))  # `resolve` raises on a loop of links


def _manifest_stamp(folder: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = (folder / MANIFEST).stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _changed_since(stamp: tuple[int, int] | None, folder: Path) -> bool:
    return _staging.is_mid_commit(folder) or _manifest_stamp(folder) != stamp


def _holds_other_files(folder: Path) -> bool:
    """Empty folders and the command's own output, as in `> out/answer.json`, leave a folder new."""
    try:
        paths = list(folder.iterdir())
    except OSError:  # such as a mount point's lost+found
        return False
    for path in paths:
        if path.name in _INCIDENTAL or path.name.startswith(_staging.WORK_PREFIX):
            continue
        if os.path.isdir(path) and not path.is_symlink():  # noqa: PTH112 (pathlib raises on a forbidden path)
            if not is_cleared_with_cache(path) and _holds_other_files(path):
                return True
        elif path.suffix not in _LOG_EXTENSIONS and not is_held_open(path):
            return True
    return False


def without_home(value: Any) -> Any:
    """These folders get shared, and a home folder's path holds the user's name."""
    if isinstance(value, dict):
        return {key: without_home(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_home(item) for item in value]
    return value.replace(f"{Path.home()}{os.sep}", f"~{os.sep}") if isinstance(value, str) else value
