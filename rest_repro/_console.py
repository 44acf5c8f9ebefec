"""What both command lines share: status lines on stderr, short errors, and a default result folder."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from tqdm import tqdm

from rest_repro._errors import RestError

TRACEBACK_VARIABLE = "REST_REPRO_TRACEBACK"


class _StatusLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Through tqdm, so that a line does not land in the middle of a progress bar.
        tqdm.write(record.getMessage(), file=sys.stderr)


def show_status() -> None:
    log = logging.getLogger("rest_repro")
    if not log.handlers:
        log.addHandler(_StatusLines())
    log.setLevel(logging.INFO)
    log.propagate = False
    log.disabled = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file name that the terminal cannot show must not cost the user the ranking.
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def short_errors(*also: type[Exception], traceback: bool = False) -> Iterator[None]:
    """End an expected failure with its message and status 1, and an interrupt with status 130."""
    if traceback or os.environ.get(TRACEBACK_VARIABLE):
        yield
        return
    expected: tuple[type[Exception], ...] = (RestError, OSError, *also)
    try:
        yield
    except KeyboardInterrupt:
        print("\nInterrupted. Finished work is cached: run the same command to go on.", file=sys.stderr)
        raise SystemExit(130) from None
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None
    except MemoryError:
        raise SystemExit("error: Out of memory. Use fewer labelled samples, or a smaller model.") from None
    except expected as error:
        raise SystemExit(f"error: {error}") from None


def new_output_folder(name: str) -> Path:
    """`outputs/<name>-<time>`, created empty so that two runs in one second get two folders."""
    stem = f"{name}-{datetime.now():%Y-%m-%d_%H-%M-%S}"
    folder, number = Path("outputs", stem), 1
    while True:
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            number += 1
            folder = folder.with_name(f"{stem}-{number}")
        else:
            return folder
