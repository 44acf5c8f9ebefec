"""Fetch each candidate's weights while the one before it runs, and keep the disk that they take bounded."""

import math
import queue
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from rest_repro import models
from rest_repro._errors import FatalError
from rest_repro.features import Failure, Located, locate_models

_MOST_BYTES = 5 * 10**9


class Downloads:
    def __init__(self, specs: Sequence[models.ModelSpec], *, download: bool) -> None:
        self.failures: dict[str, Failure] = {}
        self._specs, self._download = specs, download
        self._files: dict[str, Sequence[Path]] = {}  # of each candidate's weights
        self._fetched: dict[Path, int] = {}  # in bytes
        self._ready: queue.SimpleQueue[Located | FatalError | None] = queue.SimpleQueue()
        self._turn, self._stopped = threading.Semaphore(), False
        # A daemon, so that a download which outlasts the budget does not hold the program up.
        threading.Thread(target=self._fetch_each, daemon=True).start()

    def next(self, until: float) -> Located | None:
        """One model; or none, if there are no more or the next is not here by then."""
        try:
            found = self._ready.get(timeout=None if until == math.inf else max(0, until - time.monotonic()))
        except queue.Empty:
            return None
        if isinstance(found, FatalError):
            raise found
        if found:
            self._turn.release()
        else:
            self._ready.put(None)
        return found

    def stop(self) -> None:
        self._stopped = True
        self._turn.release()

    def is_full(self) -> bool:
        return sum(dict(self._fetched).values()) > _MOST_BYTES

    def trim(self, losers: Collection[str]) -> None:
        """Past the limit, delete the weights of these, last first. Only those that this search fetched."""
        files = dict(self._files)  # the fetching thread adds to it
        # One model at several sizes is several candidates.
        needed = {file for name in files.keys() - set(losers) for file in files[name]}
        spare = [file for name in losers for file in files.get(name, ()) if file not in needed]
        unwanted = []
        while spare and self.is_full():
            if self._fetched.pop(file := spare.pop(), None) is not None:
                unwanted.append(file)
        _delete_weights(unwanted)

    def _fetch_each(self) -> None:
        """Those that are here already come first, so a second search soon stands where the first ended."""
        try:
            absent = [spec for spec in self._specs if not self._offer(spec, download=False)]
            for spec in absent if self._download else ():
                self._offer(spec, download=True)
        except FatalError as error:
            self._ready.put(error)
        finally:
            self._ready.put(None)

    def _offer(self, spec: models.ModelSpec, *, download: bool) -> bool:
        self._turn.acquire()
        # A user's own checkpoint may lack only its config.
        absent = download and not self._stopped and models.download_sizes([spec], download=False) != [0]
        # A repository in Hugging Face's cache may lack only its config, or some of its shards.
        had = set(_hub_cache().glob("models--*/snapshots/**/*")) if absent else set()
        located = Located() if self._stopped else locate_models([spec], download=download)
        if not located.models:
            self.failures |= located.failures if download == self._download else {}
            self._turn.release()
            return False
        self._files[spec.name] = files = located.models[0][1].files
        if absent:
            new = (file for file in files if file.parent.resolve() / file.name not in had)
            self._fetched |= {file: file.stat().st_size for file in new}
        self._ready.put(located)
        return True


def _hub_cache() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE).expanduser().resolve()


def _delete_weights(files: Sequence[Path]) -> None:
    """Repositories and revisions share blobs in Hugging Face's cache, so its own client deletes there."""
    from huggingface_hub import CacheNotFound, scan_cache_dir

    cache, in_cache = _hub_cache(), set()
    for file in files:
        if (path := file.parent.resolve() / file.name).is_relative_to(cache):
            in_cache.add(path)
        else:
            file.unlink(missing_ok=True)
    if in_cache:
        with suppress(OSError, CacheNotFound):  # weights that stay cost only room
            scan = scan_cache_dir(cache)
            known = (file for repo in scan.repos for revision in repo.revisions for file in revision.files)
            scan.delete_files(*(file for file in known if file.file_path in in_cache)).execute()
