"""Timings in the cache. One that was taken on a busy machine is taken again once the machine is quieter."""

import hashlib
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from rest_repro._store import Store
from rest_repro.features._threads import usable_cores

_QUIETER = 1.25  # times as many free cores
_UNDISTURBED_SECONDS = 0.005  # of several passes this short, one fits between other programs' turns
_PROBE_ROUNDS = 150_000  # some tens of milliseconds


def least_time(store: Store, key: str, measure: Callable[[], float | None] | None) -> float | None:
    """The least seconds that `measure` has given. Where it is None, or gives None, only the cache answers."""
    entry = store.read(key)
    known, free = entry.header if entry else (None, 0.0)
    if measure is None or (known is not None and not _is_quieter_than(free)):
        return known
    if (seconds := measure()) is None:
        return known
    # The better of two probes, so that a moment's work elsewhere does not pass for a load.
    now = _threads() if seconds < _UNDISTURBED_SECONDS else max(free_cores(), free_cores())
    least = seconds if known is None else min(known, seconds)
    store.offer(key, [least, max(free, now)])
    return least


def free_cores() -> float:
    """How many cores this process gets when it asks for all that it may use: CPU time over wall time.

    It needs no torch, so a run that finds everything in the cache stays quick.
    """
    threads, wall, cpu = _threads(), time.monotonic(), time.process_time()
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(threads):
            pool.submit(hashlib.pbkdf2_hmac, "sha256", bytes(16), bytes(16), _PROBE_ROUNDS)  # frees the GIL
    wall, cpu = time.monotonic() - wall, time.process_time() - cpu
    return min(threads, cpu / wall) if wall else threads


def _is_quieter_than(free: float) -> bool:
    return _QUIETER * free < _threads() and _QUIETER * free < free_cores()


def _threads() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(usable_cores(), int(limit)) if limit.isdecimal() and int(limit) else usable_cores()
