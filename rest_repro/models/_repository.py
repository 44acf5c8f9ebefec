"""Model files in Hugging Face's layout: in a folder, in its cache, or on its server."""

import difflib
import json
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError, RestError, UnavailableError
from rest_repro._files import digest_of
from rest_repro._progress import log
from rest_repro._retry import first_line, retried
from rest_repro._store import Store

CONFIG, ADAPTER, CARD = "config.json", "adapter_config.json", "README.md"
PROCESSORS = ("preprocessor_config.json", "processor_config.json")
INDEX = ".index.json"
WEIGHT_FILES = tuple(name + end for name in ("model.safetensors", "pytorch_model.bin") for end in ("", INDEX))
FIRST_REPLY_S = 5
CARD_PAUSE_S = 3600  # after a failure, so that runs of a cached model do not each wait for its card


def read_json(path: Path) -> dict[str, Any]:
    """A config file's content."""
    try:
        return dict(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not a JSON config ({error}). Save or download it again.") from error


def weights_in(folder: Path, candidates: tuple[str, ...] = WEIGHT_FILES) -> tuple[Path, ...]:
    """The checkpoint in a folder, or all its shards; nothing if some are missing."""
    for name in candidates:
        if (folder / name).is_file():
            files = tuple(folder / shard for shard in _shards(folder / name))
            if all(file.is_file() for file in files):
                return files
    return ()


def configs_in(folder: Path) -> dict[str, Path]:
    """The config files that a folder has."""
    return {name: folder / name for name in (CONFIG, ADAPTER, *PROCESSORS) if (folder / name).is_file()}


def _shards(path: Path) -> list[str]:
    if not path.name.endswith(INDEX):
        return [path.name]
    return sorted({Path(name).name for name in read_json(path).get("weight_map", {}).values()})


@dataclass(frozen=True)
class Repository:
    """What is wanted from one repository."""

    name: str
    revision: str | None
    candidates: tuple[str, ...] = WEIGHT_FILES  # the first that exists; empty for the configs alone
    configs: bool = False

    def cached(self) -> Path | None:
        """The snapshot that has all the files. Opens no connection."""
        from huggingface_hub import try_to_load_from_cache

        if (revision := self._cached_revision()) is None:
            return None
        # Each is a path, a marker that the repository lacks the file, or None if it was never asked for.
        files = {
            name: try_to_load_from_cache(self.name, name, revision=revision)
            for name in (*self.candidates, CONFIG, *PROCESSORS)
        }
        snapshot = next((Path(file).parent for file in files.values() if isinstance(file, str)), None)
        if snapshot is None or (self.candidates and not weights_in(snapshot, self.candidates)):
            return None
        if not self.configs:
            return snapshot
        here = configs_in(snapshot)
        settled = here.keys() & PROCESSORS or all(files[name] for name in PROCESSORS)
        # timm keeps its preprocessing in config.json.
        return snapshot if CONFIG in here and (settled or "architecture" in read_json(here[CONFIG])) else None

    def download(self) -> Path:
        """Fetch what is missing, and give the snapshot."""
        try:
            self._require_network()
            log.info("Downloading %s", self.name)
            if self.configs:
                path = self._fetch(CONFIG)
                with suppress(UnavailableError):
                    self._fetch(*PROCESSORS)
            if self.candidates:
                path = self._fetch(*self.candidates)
                for shard in set(_shards(path)) - {path.name}:
                    self._fetch(shard)
        except RestError:
            raise
        except Exception as error:  # the client's HTTP library, and so its errors, differ between versions
            raise UnavailableError(self._cause(error)) from error
        return path.parent

    def with_card(self, *, download: bool, retry: bool) -> Path | None:
        """The snapshot that has the weights, or else the model card. The card is added where it can be had.

        A card that is here, or is known not to exist, opens no connection.
        """
        from huggingface_hub import try_to_load_from_cache

        snapshot = replace(self, configs=False).cached()
        # The card of the very commit, which also leaves the cache's `main` pointing at these weights.
        revision = snapshot.name if snapshot else self._cached_revision()
        card = revision and try_to_load_from_cache(self.name, CARD, revision=revision)
        if card is None and download:
            card = replace(self, revision=snapshot.name if snapshot else self.revision)._fetch_card(retry)
        return snapshot or (Path(card).parent if isinstance(card, str) else None)

    def remote_size(self) -> int | None:
        """The size of the weights, if the server gives it at the first try."""
        from huggingface_hub.errors import RemoteEntryNotFoundError

        with suppress(Exception):  # `download` will say what is wrong
            for name in self.candidates:
                with suppress(RemoteEntryNotFoundError):
                    size = self._size_of(name)
                    return None if name.endswith(INDEX) else size
        return None

    def nearest(self) -> str:
        """A hint at a cached repository with almost this name."""
        known = [path.name.removeprefix("models--").replace("--", "/") for path in _cache().glob("models--*")]
        close = difflib.get_close_matches(self.name, known, n=1, cutoff=0.9)
        return f" (did you mean {close[0]}?)" if close and close[0] != self.name else ""

    def _cached_revision(self) -> str | None:
        """What to look up in the cache, or None if it has nothing of this repository."""
        # A download by commit leaves no record of `main`.
        commits = [path.name for path in _cache().glob(f"models--{self.name.replace('/', '--')}/snapshots/*")]
        return (self.revision or (commits[0] if len(commits) == 1 else "main")) if commits else None

    def _fetch_card(self, retry: bool) -> str | None:
        from huggingface_hub import constants, errors

        store, key = Store("facts"), digest_of("no card", constants.ENDPOINT, self.name, self.revision)
        failed = None if retry else store.read(key)
        if constants.HF_HUB_OFFLINE or (failed and 0 <= time.time() - failed.header < CARD_PAUSE_S):
            return None
        try:
            # One quick try, before the client's long retries. Only the client records that there is no card.
            with suppress(errors.RemoteEntryNotFoundError):
                self._size_of(CARD)
            return str(self._fetch(CARD))
        except Exception as error:  # the model works without its card
            log.debug("No model card of %s: %s", self.name, first_line(error))
            store.offer(key, time.time())
            return None

    def _fetch(self, *names: str) -> Path:
        """Download the first of these files that the repository has."""
        from huggingface_hub import errors, hf_hub_download

        for name in names:
            with suppress(errors.RemoteEntryNotFoundError):
                return Path(hf_hub_download(self.name, name, revision=self.revision))
        raise UnavailableError(f"{self.name} has no {names[0]}")

    def _size_of(self, name: str) -> int | None:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        url = hf_hub_url(self.name, name, revision=self.revision)
        return get_hf_file_metadata(url, timeout=FIRST_REPLY_S).size

    def _require_network(self) -> None:
        """The client retries for 23 s a file. That is right for a busy server, but not for no network."""
        try:
            retried(self.name, lambda: self._size_of(CONFIG))
        except Exception as error:
            if type(error).__name__ in ("ConnectError", "ConnectTimeout", "OfflineModeIsEnabled"):
                raise

    def _cause(self, error: BaseException) -> str:
        from huggingface_hub import errors

        if isinstance(error, errors.LocalEntryNotFoundError):
            error = error.__cause__ or error
        match error:
            case errors.OfflineModeIsEnabled():
                return f"HF_HUB_OFFLINE is set{self.nearest()}"
            case errors.GatedRepoError():
                return f"{self.name} is gated: accept its terms and set HF_TOKEN"
            case errors.RepositoryNotFoundError():
                return f"{self.name} does not exist, or is private{self.nearest()}"
            case errors.RevisionNotFoundError():
                return f"{self.name} has no revision {self.revision}"
            case errors.HfHubHTTPError():
                return f"Hugging Face answered {error.response.status_code}"
            case OSError(errno=int()) if not isinstance(error, ConnectionError):
                return f"{_cache()} cannot be written: {error.strerror}"
        return f"Hugging Face cannot be reached ({first_line(error)})"


def _cache() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE)
