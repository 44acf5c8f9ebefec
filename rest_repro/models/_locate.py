"""Find or download a model's files, and fingerprint them."""

import os
import re
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from rest_repro._errors import InputError, UnavailableError
from rest_repro._files import digest_of
from rest_repro._store import cache_root, downloads_folder, remembered
from rest_repro.models._catalog import library_version, release_of
from rest_repro.models._copies import TIMM_COPIES
from rest_repro.models._entries import entry_of
from rest_repro.models._file_hash import file_sha256
from rest_repro.models._licence import library_licence, local_licence, repository_licence
from rest_repro.models._repository import CONFIG, WEIGHT_FILES, Repository, configs_in, weights_in
from rest_repro.models._spec import ModelSpec, Weights

# Raise this when a change to loading or to the layer rule changes any model's features or card.
LAYER_RULE_VERSION = 2
LIBRARIES = {"timm": ("timm",), "torchvision": ("torchvision",), "hf": ("transformers", "timm")}


@dataclass(frozen=True)
class Link:
    """One checkpoint at an address."""

    url: str
    listed: bool = False  # by its library, so torch may have downloaded it under the same file name
    size: int | None = None
    sha256_prefix: str | None = None

    @property
    def destination(self) -> Path:
        name = Path(urlsplit(self.url).path).name or "checkpoint"
        return downloads_folder("weights") / (name if self.listed else f"{digest_of(self.url)[:8]}-{name}")

    @property
    def by_hand(self) -> Path:
        """Where a user puts a copy, which clearing the cache leaves alone."""
        return cache_root() / "weights" / self.destination.name

    def cached(self) -> Path | None:
        places = [self.destination, self.by_hand]
        if self.listed:
            default = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")) / "torch"
            home = Path(os.environ.get("TORCH_HOME", default)).expanduser()
            places.append(home / "hub" / "checkpoints" / self.destination.name)
        files = (path for path in places if path.is_file())
        return next((path for path in files if file_sha256(path).startswith(self.sha256_prefix or "")), None)

    def download(self) -> Path:
        from rest_repro._download import fetch

        if self.destination.exists():
            raise UnavailableError(f"{self.destination} does not have the published hash")
        return fetch(self.url, self.destination, sha256_prefix=self.sha256_prefix)

    def remote_size(self) -> int | None:
        from rest_repro._download import remote_size

        return remote_size(self.url)


# A path is a checkpoint, or a folder in Hugging Face's layout.
Source = Path | Link | Repository


def locate(spec: ModelSpec, *, download: bool) -> Weights:
    """The model's files. Raises UnavailableError if they are not here and cannot be fetched.

    Raises InputError, and fetches nothing, where the architecture alone shows that they would not load.
    """
    if spec.module is not None:
        from rest_repro.models._module import weights_sha256

        # Equal weights do not mean equal features, since code, attributes and hooks count too.
        return Weights(weights_sha256(spec.module), fingerprint=uuid.uuid4().hex, reusable=False)

    source, config_source = _sources(spec)
    if source is None:
        raise UnavailableError(f"{spec.name} has no download: {spec.by_hand}\n{_remedy(spec, None)}")
    if download and _may_not_load(spec) and download_size(spec, download=False) != 0:
        from rest_repro.models._rehearsal import rehearse

        rehearse(spec)
    first = source
    source, place = _obtain(spec, source, download)
    candidates = source.candidates if isinstance(source, Repository) else WEIGHT_FILES
    files = weights_in(place, candidates) if place.is_dir() else (place,)
    if not files:
        raise InputError(f"{place} holds no whole {WEIGHT_FILES[0]}. Give the checkpoint file itself.")
    configs = configs_in(_obtain(spec, config_source, download)[1]) if config_source else {}

    hashes = [file_sha256(file) for file in files]
    sha256 = hashes[0] if len(hashes) == 1 else digest_of(*hashes)
    config_hashes = {name: file_sha256(path) for name, path in configs.items()}
    address = _address(source, place)
    return Weights(
        sha256,
        _fingerprint(spec, sha256, config_hashes),
        files,
        configs,
        address=address,
        licence=licence_of(spec, download=download),
        notes=() if source is first else (f"Its weights are timm's copy of torchvision's, {address}.",),
    )


def download_size(spec: ModelSpec, *, download: bool) -> int | None:
    """The bytes still to fetch, or None if unknown. Asks a server only if `download`."""
    if spec.module is not None:
        return 0
    source, _ = _sources(spec)
    if source is None:
        return None
    if isinstance(source, Path) or any(home.cached() for home in _homes(spec, source)):
        return 0
    if isinstance(source, Link) and source.size:
        return source.size
    return remembered(("size", source), source.remote_size) if download else None


def download_sizes(specs: Sequence[ModelSpec], *, download: bool) -> list[int | None]:
    """`download_size` of each model, with the requests to servers made in parallel."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(lambda spec: download_size(spec, download=download), specs))


def licences_of(specs: Sequence[ModelSpec], *, download: bool) -> list[str | None]:
    """Each model's licence, or None where it is unknown. Fetches model cards, but no weights."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(lambda spec: licence_of(spec, download=download, retry=True), specs))


def licence_of(spec: ModelSpec, *, download: bool, retry: bool = False) -> str | None:
    """It goes with the source of the weights, and never with the architecture."""
    source, _ = _sources(spec)
    if isinstance(source, Path):
        return local_licence(source)
    if spec.published and spec.backend != "hf":
        return library_licence(spec.backend, spec.model)
    if isinstance(source, Repository):
        return repository_licence(source, download=download, retry=retry)
    return None


def _may_not_load(spec: ModelSpec) -> bool:
    """Whether a rehearsal is worth its second. A transformers architecture is unknown until it is fetched."""
    if spec.backend not in ("timm", "torchvision"):
        return False
    if spec.size or not spec.published:
        return bool(spec.size)
    unlisted = spec.backend == "timm" and not entry_of(f"timm:{spec.model}")
    return bool(unlisted or spec.arguments or spec.penultimate_layer or spec.classifier_layer)


def _sources(spec: ModelSpec) -> tuple[Source | None, Source | None]:
    """Where the weights come from, and where the config files do."""
    source: Source | None = spec.path or _local_copy(spec)
    if source is None and spec.url:
        source = Link(spec.url)
    elif source is None and spec.repo:
        source = Repository(spec.repo, spec.revision)
    elif source is None and spec.published:
        source = _published(spec)
    if spec.backend != "hf":
        return source, None
    own_folder = isinstance(source, Path) and (source / CONFIG).is_file()
    if own_folder or (spec.published and isinstance(source, Repository)):
        return source, source
    return source, Repository(spec.model, None if spec.repo else spec.revision, candidates=(), configs=True)


def _published(spec: ModelSpec) -> Source:
    if spec.backend == "hf":
        return Repository(spec.model, spec.revision, configs=True)
    release = release_of(spec.backend, spec.model)
    if release.repo:
        repo, _, revision = release.repo.partition("@")
        candidates = (release.filename,) if release.filename else WEIGHT_FILES
        return Repository(repo, spec.revision or revision or None, candidates)
    url = str(release.url)
    # torchvision ends each file's name with the start of its hash.
    stamp = re.search(r"-([0-9a-f]+)\.pth$", url) if spec.backend == "torchvision" else None
    return Link(url, listed=True, size=release.size, sha256_prefix=stamp[1] if stamp else None)


def _file_stem(spec: ModelSpec) -> str:
    return spec.name.rpartition(":")[2].replace("/", "--")


def _local_copy(spec: ModelSpec) -> Path | None:
    if spec.folder is None:
        return None
    # timm lists CLIP's weights under two names, and a copy may have either.
    for stem in (_file_stem(spec), _file_stem(spec).replace("_clip_quickgelu_", "_clip_")):
        files = (spec.folder / f"{stem}{extension}" for extension in (".safetensors", ".pth"))
        folder = spec.folder / stem
        if found := next((file for file in files if file.is_file()), folder if weights_in(folder) else None):
            return found
    return None


def _homes(spec: ModelSpec, source: Link | Repository) -> list[Link | Repository]:
    """The source, and then any other host of the same tensors."""
    copy = TIMM_COPIES.get(spec.model) if spec.backend == "torchvision" and spec.published else None
    return [source, Repository(f"timm/{copy}", None)] if copy else [source]


def _obtain(spec: ModelSpec, source: Source, download: bool) -> tuple[Source, Path]:
    """The home that is at hand, or else the first that answers; and its file or folder here."""
    if isinstance(source, Path):
        return source, source
    homes, causes = _homes(spec, source), []
    for home in homes:
        if found := home.cached():
            return home, found
    for home in homes if download else ():
        try:
            return home, home.download()
        except UnavailableError as error:
            causes.append(" ".join(str(error).split()).removesuffix("."))
    if not download:
        hint = source.nearest() if isinstance(source, Repository) else ""
        causes.append(f"it is not on this machine, and downloads are off{hint}")
    cause = ". timm's copy failed too: ".join(causes)
    raise UnavailableError(f"Cannot get {spec.name}: {cause}.\n{_remedy(spec, source)}")


def _address(source: Source, place: Path) -> str | None:
    """None where nothing shows that the file came from its host."""
    if isinstance(source, Repository):
        return f"hf:{source.name}" + (f"@{source.revision}" if source.revision else "")
    if isinstance(source, Path) or not (source.sha256_prefix or place == source.destination):
        return None
    url = urlsplit(source.url)  # without a password or a token, since result folders are shared
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def _remedy(spec: ModelSpec, source: Link | Repository | None) -> str:
    if spec.folder is None and ":" in spec.name:  # named as text, perhaps where there is no hub.path to set
        own = "hf:FOLDER" if spec.backend == "hf" else f"{spec.backend}:{spec.model}@PATH"
        copy = f"name a copy as {own}"
    else:
        end = "/" if spec.backend == "hf" else ".safetensors" if isinstance(source, Repository) else ".pth"
        copy = f"put a copy at {spec.folder or 'DIR'}/{_file_stem(spec)}{end}"
        copy += "" if spec.folder else " and run its hub alone, with hub.path=DIR"
    if source is None:
        return f"Once you have the weights, {copy}."
    if isinstance(source, Link):
        # A copy in the cache serves any run, while `hub.path` works only for a run of a single hub.
        also = f", or {copy}" if spec.folder or ":" in spec.name else ""
        return f"Save {source.url}, from there or from a mirror, as {source.by_hand}{also}."
    command = f"hf download {source.name}" + (f" --revision {source.revision}" if source.revision else "")
    origin = release_of(spec.backend, spec.model).url if spec.backend == "timm" and spec.published else None
    also = f" The weights were first published at {origin}" if origin and origin.endswith(".pth") else ""
    return f"Run '{command}' where there is a network (HF_ENDPOINT selects a mirror), or {copy}.{also}"


def _fingerprint(spec: ModelSpec, *content: object) -> str:
    return digest_of(
        LAYER_RULE_VERSION,
        content,
        [library_version(library) for library in ("torch", *LIBRARIES[spec.backend])],
        spec.backend,
        # A transformers model is decided by its config files, wherever they lie.
        None if spec.backend == "hf" else (spec.model, spec.published),
        (spec.arguments, spec.prefix, spec.mean, spec.std, spec.size),
        (spec.penultimate_layer, spec.classifier_layer),
    )
