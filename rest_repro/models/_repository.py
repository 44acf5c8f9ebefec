"""Model files in Hugging Face's layout: in a folder, in its cache, or on its server."""

import difflib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError, UnavailableError
from rest_repro._progress import log
from rest_repro._store import remembered

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
INDEX = ".index.json"
WEIGHT_FILES = (
    "model.safetensors",
    f"model.safetensors{INDEX}",
    "pytorch_model.bin",
    f"pytorch_model.bin{INDEX}",
)
TIMEOUT_S = 5
RETRY_AFTER_S = 30  # so that sixty models do not each wait for a server that is not there

_unreachable_since: dict[str, float] = {}


def read_json(path: Path) -> dict[str, Any]:
    """A config file's content."""
    try:
        return dict(**json.loads(path.read_text(encoding="utf-8-sig")))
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
    return {name: folder / name for name in (CONFIG, PREPROCESSOR) if (folder / name).is_file()}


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
        """The snapshot that has all the files. Read from the folders, as the client is slow to import."""
        home = _cache() / f"models--{self.name.replace('/', '--')}"
        reference = home / "refs" / (self.revision or "main")
        if reference.is_file():
            snapshots = [home / "snapshots" / reference.read_text().strip()]
        elif self.revision:
            snapshots = [home / "snapshots" / self.revision]
        else:  # a download by commit leaves no reference
            snapshots = list(home.glob("snapshots/*"))
        return snapshots[0] if len(snapshots) == 1 and self._complete(snapshots[0]) else None

    def _complete(self, snapshot: Path) -> bool:
        if self.candidates and not weights_in(snapshot, self.candidates):
            return False
        if not self.configs:
            return True
        known_absent = snapshot.parents[1] / ".no_exist" / snapshot.name / PREPROCESSOR
        return (snapshot / CONFIG).is_file() and (
            (snapshot / PREPROCESSOR).is_file()
            or known_absent.is_file()
            or "architecture" in read_json(snapshot / CONFIG)  # timm keeps its preprocessing there
        )

    def download(self) -> Path:
        """Fetch what is missing, and give the snapshot."""
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import RemoteEntryNotFoundError

        def fetch(name: str) -> Path | None:
            try:
                return Path(hf_hub_download(self.name, name, revision=self.revision))
            except RemoteEntryNotFoundError:
                return None

        # Asking first fails at once, where the download would retry for half a minute.
        first, _ = self._first_of(self.candidates or (CONFIG,))
        log.info("Downloading %s", self.name)
        if self.configs:
            if self._ask(lambda: fetch(CONFIG)) is None:
                raise UnavailableError(f"{self.name} has no {CONFIG}")
            self._ask(lambda: fetch(PREPROCESSOR))
        path = self._ask(lambda: fetch(first))
        if path is None or not all(self._ask(lambda: [fetch(shard) for shard in _shards(path)])):
            raise UnavailableError(f"{self.name} lacks a part of {first}")
        return path.parent

    def remote_size(self) -> int | None:
        """The size of the weights, as the server gives it."""

        def ask() -> int | None:
            try:
                name, size = self._first_of(self.candidates)
            except UnavailableError:
                return None
            return None if name.endswith(INDEX) else size

        return remembered(("size", self.name, self.revision, self.candidates), ask) if self.candidates else 0

    def _first_of(self, names: tuple[str, ...]) -> tuple[str, int | None]:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url
        from huggingface_hub.errors import RemoteEntryNotFoundError

        def first() -> tuple[str, int | None] | None:
            for name in names:
                try:
                    url = hf_hub_url(self.name, name, revision=self.revision)
                    return name, get_hf_file_metadata(url, timeout=TIMEOUT_S).size
                except RemoteEntryNotFoundError:
                    continue
            return None

        if found := self._ask(first):
            return found
        raise UnavailableError(f"{self.name} has no {names[0]}")

    def _ask(self, request: Callable[[], Any]) -> Any:
        """Run a request, and turn its failure into the cause."""
        from huggingface_hub import constants, errors

        if constants.HF_HUB_OFFLINE:
            raise UnavailableError(f"HF_HUB_OFFLINE is set{self.nearest()}")
        unreachable = UnavailableError("Hugging Face cannot be reached")
        if time.monotonic() - _unreachable_since.get(constants.ENDPOINT, -RETRY_AFTER_S) < RETRY_AFTER_S:
            raise unreachable
        try:
            return request()
        except errors.GatedRepoError as error:
            raise UnavailableError(f"{self.name} is gated: accept its terms and set HF_TOKEN") from error
        except errors.RepositoryNotFoundError as error:
            raise UnavailableError(f"{self.name} does not exist, or is private{self.nearest()}") from error
        except errors.RevisionNotFoundError as error:
            raise UnavailableError(f"{self.name} has no revision {self.revision}") from error
        except errors.HfHubHTTPError as error:
            raise UnavailableError(f"Hugging Face answered {error.response.status_code}") from error
        except (
            Exception
        ) as error:  # the HTTP library, and so its errors, differ between versions of the client
            if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
                raise UnavailableError(f"{_cache()} cannot be written: {error.strerror}") from error
            _unreachable_since[constants.ENDPOINT] = time.monotonic()
            raise unreachable from error

    def nearest(self) -> str:
        """A hint at a cached repository with almost this name."""
        known = [path.name.removeprefix("models--").replace("--", "/") for path in _cache().glob("models--*")]
        close = difflib.get_close_matches(self.name, known, n=1, cutoff=0.9)
        return f" (did you mean {close[0]}?)" if close and close[0] != self.name else ""


def _cache() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE)
