"""Replace this program's files in a folder, all or none, and touch nothing else there.

A run writes its files to a hidden folder inside, and commits them by renaming that folder. The committed
files are then moved into place, the manifest last. If a kill interrupts the move, the next run finishes it.
"""

import json
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from rest_repro._errors import FatalInputError
from rest_repro._files import files_under, is_held_open, sha256_of
from rest_repro._progress import log

MANIFEST = "manifest.json"
WORK_PREFIX = ".rest_repro."  # of all that is in a folder only while it is written
_COMMITTED, _LOCK = f"{WORK_PREFIX}committed", f"{WORK_PREFIX}lock"


def read_manifest(folder: Path) -> dict[str, Any]:
    """Empty if there is none that can be read."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return {}
    return manifest if isinstance(manifest, dict) else {}


def listed_files(folder: Path) -> list[str]:
    """The manifest's `files`, less any entry that leads out of the folder."""
    names = read_manifest(folder).get("files")
    return [name for name in names if _is_inside(folder, name)] if isinstance(names, list) else []


def is_plain_file(path: Path) -> bool:
    return os.path.isfile(path) and not path.is_symlink()  # noqa: PTH113 (pathlib raises on an overlong name)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    with FileLock(folder / _LOCK):
        try:
            yield
        finally:
            # Before the release: a run that waits sees that the file is gone, and locks a new one.
            with suppress(OSError):
                (folder / _LOCK).unlink()


@contextmanager
def staging_in(folder: Path) -> Iterator[Path]:
    """Yield an empty hidden folder. If nothing is committed, no trace stays, not even a new `folder`."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    partial = _new_partial(folder)
    try:
        with ExitStack() as stack:
            folder.mkdir(parents=True, exist_ok=True)
            with locked(folder):
                _clear_abandoned(folder)
                (partial / "files").mkdir(parents=True)
                stack.enter_context(FileLock(partial / _LOCK))  # shows that this run is alive
            yield partial / "files"
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        with suppress(OSError):
            for path in created:
                path.rmdir()


def commit(staging: Path, folder: Path) -> None:
    """The caller holds the lock."""
    _record_templates(staging)
    _give_default_mode(staging)
    _check_names_are_free(staging, folder)
    try:
        staging.rename(folder / _COMMITTED)
        finish_commit(folder)
    except KeyboardInterrupt:
        finish_commit(folder)
        raise


def is_mid_commit(folder: Path) -> bool:
    return is_plain_file(folder / _COMMITTED / MANIFEST) and not (folder / _COMMITTED).is_symlink()


def finish_commit(folder: Path) -> None:
    """The caller holds the lock. Any step may have been done already, by a run that was killed."""
    committed = folder / _COMMITTED
    if is_mid_commit(folder):
        _check_names_are_free(committed, folder)
        moved_in = {*listed_files(committed), *_templates(committed)} - set(files_under(committed))
        old = _own_files(folder) - moved_in
        new = [path for path in sorted(committed.iterdir()) if not _is_reserved(path.name)]
        # All old files leave before a new one comes, so that timm never loads new weights with old class
        # names. They are renamed, since deleting a large file is slow.
        (trash := _new_partial(committed)).mkdir()
        for number, name in enumerate(sorted(old)):
            (folder / name).rename(trash / str(number))
        _move_in(new, folder)
        (committed / MANIFEST).replace(folder / MANIFEST)
    shutil.rmtree(committed, ignore_errors=True)


def swapped_out(folder: Path) -> Path:
    """Where earlier releases put the old folder while they swapped a new one in."""
    return folder.parent / f".{folder.name}.replaced"


def restore_swapped_out(folder: Path) -> None:
    old = swapped_out(folder)
    if not folder.exists():
        old.rename(folder)
    elif all(is_held_open(path) for path in folder.iterdir() if os.path.lexists(old / path.name)):
        with locked(folder):
            old.rename(folder / _COMMITTED)
            finish_commit(folder)


def _new_partial(folder: Path) -> Path:
    return folder / f"{WORK_PREFIX}{uuid.uuid4().hex[:8]}.partial"


def _is_reserved(name: str) -> bool:
    return name == MANIFEST or name.startswith(WORK_PREFIX)


def _is_inside(folder: Path, name: object) -> bool:
    if not isinstance(name, str) or _is_reserved(name):
        return False
    path = Path(name)
    if path.anchor or not path.parts or path.as_posix() != name or {"..", ".git"} & set(path.parts):
        return False
    return not any(os.path.islink(folder / parent) for parent in path.parents[:-1])  # noqa: PTH114


def _templates(folder: Path) -> dict[str, str]:
    """The SHA-256 that each file for the user to fill in had when it was blank."""
    hashes = read_manifest(folder).get("templates")
    return hashes if isinstance(hashes, dict) else {}


def _record_templates(staging: Path) -> None:
    if names := set(files_under(staging)) - {MANIFEST, *listed_files(staging)}:
        hashes = {name: sha256_of(staging / name) for name in sorted(names)}
        text = json.dumps(read_manifest(staging) | {"templates": hashes}, indent=1, ensure_ascii=False)
        (staging / MANIFEST).write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def _own_files(folder: Path) -> set[str]:
    """The listed files, and the templates that the user has not changed. This program writes no links."""
    own = {name for name in listed_files(folder) if is_plain_file(folder / name)}
    for name, blank in _templates(folder).items():
        if _is_inside(folder, name) and is_plain_file(folder / name) and sha256_of(folder / name) == blank:
            own.add(name)
    return own


def _check_names_are_free(new: Path, folder: Path) -> None:
    own = _own_files(folder)
    for name in listed_files(new):
        if not os.path.lexists(new / name):
            continue
        parents = (folder / parent for parent in Path(name).parents[:-1])
        taken = [path for path in parents if path.is_symlink() or path.is_file()]
        if name not in own and os.path.lexists(folder / name):
            taken.append(folder / name)
        if taken:
            raise FatalInputError(
                f"{taken[-1]} is yours, and saving would overwrite it. Move it, or name another folder."
            )


def _give_default_mode(staging: Path) -> None:
    """safetensors makes its files private. A new file shows what the umask or a default ACL asks for."""
    probe = staging.with_name("probe")
    probe.touch()
    mode = stat.S_IMODE(probe.stat().st_mode)
    for path in (staging / name for name in files_under(staging)):
        if is_plain_file(path) and stat.S_IMODE(path.stat().st_mode) != mode:
            with suppress(PermissionError):  # some file systems have no modes
                path.chmod(mode)


def _move_in(paths: list[Path], folder: Path) -> None:
    for path in paths:
        target = folder / path.name
        if not os.path.lexists(target):
            path.rename(target)
        elif path.is_dir() and target.is_dir() and not (path.is_symlink() or target.is_symlink()):
            _move_in(sorted(path.iterdir()), target)
        else:
            log.warning("%s may hold your own work, so it is kept. Move it to get a new one.", target)


def _clear_abandoned(folder: Path) -> None:
    """Delete what killed runs left. The caller holds the lock, and has restored a swapped-out only copy."""
    for partial in folder.glob(f"{WORK_PREFIX}*.partial"):
        if not partial.is_symlink():
            with suppress(OSError):  # the lock's timeout too, which means that its run is alive
                with FileLock(partial / _LOCK, timeout=0):
                    pass
                shutil.rmtree(partial)
    # Earlier releases worked beside the folder.
    pattern = re.compile(rf"\.{re.escape(folder.name)}\.([0-9a-f]{{8}}\.partial|replaced)")
    with suppress(OSError):
        for path in list(folder.parent.iterdir()):
            if pattern.fullmatch(path.name) and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)  # what the user made read-only stays
                path.with_name(f".{folder.name}.lock").unlink(missing_ok=True)
