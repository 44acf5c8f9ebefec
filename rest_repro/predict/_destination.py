"""Where `rest-predict` writes: standard output, or a file that is replaced only by a whole new one."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from rest_repro._errors import InputError
from rest_repro._files import atomic_write, is_own_output

_OWN_HEADINGS = b"path,predicted,confidence"


@contextmanager
def destination(out: Path | None, images: Path) -> Iterator[IO[bytes]]:
    """Refuses, on entry, a file that cannot be written or that holds anything but earlier predictions."""
    if out is None:
        yield sys.stdout.buffer
        return
    with ExitStack() as stack:
        try:
            if out.exists() and (not out.is_file() or is_own_output(out)):  # a pipe, or /dev/stdout
                file: IO[bytes] = stack.enter_context(out.open("ab"))
            else:
                _check_replaceable(out, images)
                file = stack.enter_context(atomic_write(Path(os.path.realpath(out))))
        except OSError as error:
            raise InputError(f"Cannot write {out} ({error.strerror}). Give --out another file.") from error
        yield file


def _check_replaceable(out: Path, images: Path) -> None:
    if not out.exists():
        return
    if os.path.exists(images) and out.samefile(images):  # noqa: PTH110 (never raises)
        raise InputError(f"{out} is the input. Give --out another file.")
    with out.open("r+b") as file:  # which a write-protected file refuses
        if file.read(len(_OWN_HEADINGS)) not in (b"", _OWN_HEADINGS):
            raise InputError(f"{out} exists, and rest-predict did not write it. Give --out another file.")
