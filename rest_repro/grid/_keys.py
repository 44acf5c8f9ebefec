"""Refuse a command line for its keys alone, before any job starts."""

from dataclasses import fields, is_dataclass
from typing import Any

from rest_repro._errors import InputError, unknown_name
from rest_repro.grid._config import Config
from rest_repro.grid._saving import OPTIONS

_GROUPS = ("sampling", "weighting", "cluster", "hydra")
_IMAGE_KEYS = {*OPTIONS, "sampling", "repeats", "precision", "hub.size", "source", "source.path"}


def key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def check_key(key: str) -> None:
    node: Any = Config()
    for depth, name in enumerate(key.replace("/", ".").split(".")):
        if not is_dataclass(node) or (depth == 0 and name in _GROUPS):
            return
        known = [field.name for field in fields(node)]
        if name not in known:
            raise unknown_name("setting", name, [*known, *(_GROUPS if depth == 0 else ())])
        node = getattr(node, name)


def check_sweep(swept: set[str], given: set[str]) -> None:
    if swept and given & {"shards", "cluster"}:
        raise InputError(
            f"Sharded jobs cannot also sweep {min(swept)}. Sweep afterwards: the cache makes it quick."
        )
    if (varied := swept & _IMAGE_KEYS) and "save_embeddings" in given:
        raise InputError(
            f"The jobs of a sweep over {min(varied)} would replace each other's embeddings. Save them once "
            "(repeats=N saves several seeds), then sweep with embeddings=DIR."
        )
    if "redraw" in swept and "out" in given:
        raise InputError("Each folder that is redrawn needs its own out. Leave out unset, or redraw one.")
