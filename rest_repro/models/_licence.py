"""The licence that a publisher states for some weights: in a library, a model card or a config."""

import re
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError
from rest_repro._folders import MANIFEST
from rest_repro.models._catalog import stated_licence
from rest_repro.models._entries import entry_of
from rest_repro.models._repository import CARD, CONFIG, Repository, read_json
from rest_repro.models._spec import model_of
from rest_repro.models._terms import Terms, corrected, terms_of

_LONGEST_NAME = 80


def catalogue_licence(name: str) -> str | None:
    """By a model's name in results, at any size. Needs no library, and knows no checkpoint of a user's."""
    entry = entry_of(model_of(name))
    return _cleaned(entry.licence) if entry else None


def library_licence(backend: str, model: str) -> str | None:
    """Of the weights that timm or torchvision lists under this full name."""
    name = f"{backend}:{model}"
    if entry_of(name):
        return catalogue_licence(name)
    return _cleaned(corrected(name, stated_licence(backend, model) or ""))


def repository_licence(repository: Repository, *, download: bool, retry: bool = False) -> str | None:
    """`retry` asks for the card even where that failed a short while ago."""
    folder = repository.with_card(download=download, retry=retry)
    if folder and (folder / CARD).is_file():
        return _of_folder(folder)
    return (folder and _of_folder(folder)) or catalogue_licence(f"hf:{repository.name}")


def local_licence(path: Path) -> str | None:
    """Of a folder, or of the weights' file in a folder that we saved. Any other checkpoint has none."""
    manifest = _json(path / MANIFEST if path.is_dir() else path.with_name(MANIFEST))
    if "pretrained_model" in manifest and (path.is_dir() or path.name in (manifest.get("files") or ())):
        if "licence" in manifest:
            return _cleaned(manifest["licence"])
        return catalogue_licence(str(manifest["pretrained_model"]))
    return _of_folder(path) if path.is_dir() else None


def _of_folder(folder: Path) -> str | None:
    card, config = _front_matter(folder / CARD), _json(folder / CONFIG)
    stated = _named_in(card if card.get("license") else config)
    # timm copies this from the architecture's default weights, and writes apache-2.0 into a card that names
    # no licence. So it may restrict, but never allows.
    copied = _named_in(config.get("pretrained_cfg"))
    if terms_of(copied) == Terms.NON_COMMERCIAL:
        return max(stated, copied, key=terms_of)
    return stated or (copied if terms_of(copied) == Terms.UNCLASSIFIED else None)


def _named_in(fields: Any) -> str | None:
    """Of several licences the most restrictive, since nothing says that the user may choose."""
    if not isinstance(fields, dict):
        return None
    named = fields.get("license")
    names = named if isinstance(named, list) else [named]
    licences = [_cleaned(fields.get("license_name") if name == "other" else name) for name in names]
    return max(licences, key=terms_of, default=None)


def _cleaned(name: Any) -> str | None:
    """A stranger's text goes into the terminal, the report and a README, so it keeps no markup."""
    if not isinstance(name, str) or terms_of(name) == Terms.UNKNOWN:
        return None
    return re.sub(r"[^\w.+]+", "-", name.strip().lower())[:_LONGEST_NAME]


def _front_matter(card: Path) -> dict[str, Any]:
    if not card.is_file():
        return {}
    from huggingface_hub import metadata_load
    from yaml import YAMLError

    try:
        return metadata_load(card) or {}
    except (OSError, ValueError, YAMLError):  # a faulty card costs the licence, and not the model
        return {}


def _json(path: Path) -> dict[str, Any]:
    try:
        return read_json(path)
    except InputError:
        return {}
