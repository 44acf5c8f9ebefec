"""What both command lines share: status lines on stderr, short errors, and a default result folder."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from pathlib import Path

from tqdm import tqdm

from rest_repro._errors import RestError
from rest_repro._progress import log

TRACEBACK_VARIABLE = "REST_REPRO_TRACEBACK"
# What is left to do when the command ends, however it ends. Hydra has no hook for a launcher that fails.
ENDING: ContextVar[ExitStack] = ContextVar("ending")


class _StatusLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Through tqdm, so that a line does not land in the middle of a progress bar.
        tqdm.write(record.getMessage(), file=sys.stderr)


_STATUS_LINES = _StatusLines()


def show_status(*, warnings_only: bool = False) -> None:
    _STATUS_LINES.setLevel(logging.WARNING if warnings_only else logging.NOTSET)
    log.addHandler(_STATUS_LINES)
    log.setLevel(logging.INFO)
    log.propagate = False
    log.disabled = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file name that the terminal cannot show must not cost the user the ranking.
        sys.stdout.reconfigure(errors="backslashreplace")


def log_to_root() -> None:
    """Leave the status lines to the logging that the user has set up."""
    log.removeHandler(_STATUS_LINES)
    log.setLevel(logging.NOTSET)
    log.propagate = True


@contextmanager
def short_errors(*, traceback: bool = False) -> Iterator[None]:
    """End an expected failure with its message and status 1, and an interrupt with status 130."""
    if traceback or os.environ.get(TRACEBACK_VARIABLE):
        yield
        return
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
    except (RestError, OSError) as error:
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


def remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
