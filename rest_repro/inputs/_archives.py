"""Download a set's original archives, and unpack them so that its folder is whole or absent."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from filelock import FileLock

from rest_repro._errors import UnavailableError
from rest_repro._progress import log
from rest_repro.inputs._layouts import Layout

_DAMAGE = (ValueError, EOFError, FileNotFoundError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def work_folder(layout: Layout, root: Path) -> Path:
    return root / f".{layout.folder}.download"


def install(archives: Sequence[Mapping[str, str]], layout: Layout, root: Path) -> None:
    """Make `layout` appear under `root`. The archives are deleted once it has."""
    from rest_repro._download import fetch

    root.mkdir(parents=True, exist_ok=True)
    work = work_folder(layout, root)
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
    log.info("Unpacking %s", archive.name)
    target.mkdir(parents=True, exist_ok=True)
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(target)
    elif archive.name.endswith((".tar", ".tar.gz", ".tgz")):
        with tarfile.open(archive) as tar:
            tar.extractall(target, filter=_regular_file)
    else:
        shutil.copy(archive, target)


def _regular_file(member: tarfile.TarInfo, target: str) -> tarfile.TarInfo | None:
    # No set needs links, and in older patch releases of Python a chain of them gets past the data filter.
    return tarfile.data_filter(member, target) if member.isfile() else None
