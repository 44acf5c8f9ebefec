"""Ctrl-C during a short step that the best model so far depends on."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rest_repro._progress import log


@contextmanager
def finishing() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, and a second interrupts. A caller's own handler stays."""
    pressed = threading.Event()

    def note(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pressed.set()
        log.info("Finishing with the best model so far. Press Ctrl-C again to quit.")

    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
        yield pressed
        return
    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
