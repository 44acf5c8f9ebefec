"""Download a set's original archives, and unpack them so that its folder is whole or absent."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO
from urllib.parse import urlsplit

from filelock import FileLock

from rest_repro._download import fetch
from rest_repro._errors import UnavailableError
from rest_repro._progress import progress
from rest_repro.inputs._layouts import Layout

_DAMAGE = (ValueError, EOFError, FileNotFoundError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def install(archives: Sequence[Mapping[str, str]], layout: Layout, root: Path) -> None:
    """Make `layout` appear under `root`. The archives are deleted once it has."""
    root.mkdir(parents=True, exist_ok=True)
    work = root / f".{layout.folder}.download"
    with FileLock(root / f".{layout.folder}.lock"):
        if layout.is_in(root):
            return
        staging = work / "unpacked"
        shutil.rmtree(staging, ignore_errors=True)
        files = [
            fetch(entry["url"], work / PurePosixPath(urlsplit(entry["url"]).path).name, md5=entry.get("md5"))
            for entry in archives
        ]
        try:
            for entry, file in zip(archives, files, strict=True):
                target = staging / entry.get("into", "")
                _unpack(file, target)
                if "inner" in entry:
                    _unpack(target / entry["inner"], target)
                    (target / entry["inner"]).unlink()
            if not layout.is_in(staging):
                raise ValueError(f"it does not hold {layout}")
        except _DAMAGE as error:
            shutil.rmtree(work)
            raise UnavailableError(
                f"The download from {archives[0]['url']} was discarded: {error}."
            ) from error
        shutil.rmtree(root / layout.folder, ignore_errors=True)
        (staging / layout.folder).replace(root / layout.folder)
        shutil.rmtree(work)


def _unpack(archive: Path, target: Path) -> None:
    """Write an archive's regular files, and nothing else, below `target`. Any other file is copied."""
    with progress(f"Unpacking {archive.name}", None, "file") as bar:
        for name, content in _members(archive):
            # Windows' rules are the stricter: they know both slashes, and drives.
            if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
                raise ValueError(f"its member {name} points outside the folder")
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            with (target / name).open("wb") as file:
                shutil.copyfileobj(content, file)
            bar.update()


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    with zipped.open(entry) as content:
                        yield entry.filename, content
    elif archive.name.endswith((".tar", ".tar.gz", ".tgz")):
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.isfile() and (stream := tar.extractfile(member)):
                    yield member.name, stream
    else:
        with archive.open("rb") as file:
            yield archive.name, file
