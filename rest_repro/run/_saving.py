"""`save_embeddings=DIR`: a folder of embeddings for each hub and target, written as soon as it is ready."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from rest_repro import models
from rest_repro._errors import InputError, UnavailableError
from rest_repro._folders import without_home
from rest_repro._progress import log
from rest_repro.features import (
    EMBEDDINGS_FOLDER,
    ROLES,
    Draw,
    Embedded,
    JointSampling,
    Located,
    drop_features,
    embed_hub,
    holds_embeddings,
    is_saved,
    save_embedded,
)
from rest_repro.inputs import DataSpec
from rest_repro.run._config import HubConfig
from rest_repro.run._image_sets import ImageSets
from rest_repro.run._study import Hub, Images, Study

# The keys of the configuration that choose images or pixels.
OPTIONS = ("k", "samples", "labelled_samples", "labelled_per_class", "seed", "preprocess")


@dataclass
class Recipe:
    """What a run was asked for. It is part of the format of saved embeddings."""

    hub: HubConfig
    target: DataSpec
    source: str
    precision: str
    options: dict[str, Any]
    variants: list[dict[str, Any]]  # those options as each variant and seed has them


def as_saved(hub: HubConfig) -> HubConfig:
    """With all of its entries spelt out, and without this machine's folder of weights."""
    return replace(hub, models=without_home(models.hub_entries(vars(hub))), include=[], path=None)


def check_saving(study: Study, out: str | None) -> None:
    """Refuse now what would fail after hours, or would replace other embeddings."""
    assert study.save_to
    if holds_embeddings(study.save_to):
        raise InputError(f"{study.save_to} holds the embeddings of one ranking. Name another folder.")
    if out and study.save_to.resolve().is_relative_to(Path(out).expanduser().resolve()):
        raise InputError("A result folder is replaced whole, so save_embeddings must lie outside out.")
    for hub, target in product(study.hubs, study.targets):
        folder = _folder(study, hub, target)
        EMBEDDINGS_FOLDER.check_destination(folder)
        if manifest := EMBEDDINGS_FOLDER.manifest(folder):
            old, new = manifest.get("recipe") or {}, _recipe(study, hub, target)
            if differing := [key for key in new if old.get(key) != new[key]]:
                raise InputError(
                    f"{folder} holds embeddings that differ in their {differing[0]}, and saving would delete "
                    "them. Repeat the command that saved them, or name another folder."
                )


def embed_every_sample(
    study: Study, hub: Hub, located: Located, target: Images, sets: ImageSets
) -> tuple[Embedded, list[Draw]]:
    """All that any metric could read, under each of the hub's variants and seeds."""
    every, sampler = study.settings(hub), sets.sampler("target", target)
    source = sets.source_for(every, sampler.image_set.class_count)
    if source is None:
        every = [replace(settings, source="none") for settings in every]
    sampling = JointSampling(sampler, source, every)
    embedded = embed_hub(
        located, sampling, ROLES, every[0], study.execution, stop_at_failure=study.whole_hubs
    )
    return embedded, sampling.draws


def save_target(
    study: Study, hub: Hub, located: Located, failures: Mapping[str, str], target: Images, sets: ImageSets
) -> Path:
    """A folder that holds all this already is left alone, so a second run only adds what is missing."""
    embedded, draws = embed_every_sample(study, hub, located, target, sets)
    embedded = replace(embedded, failures={**failures, **embedded.failures})
    if not embedded.models or (study.whole_hubs and embedded.failures):
        raise UnavailableError(next(iter(embedded.failures.values())))
    folder = _folder(study, hub, target)
    if not is_saved(embedded, folder):
        save_embedded(embedded, folder, draws, _recipe(study, hub, target))
    drop_features(embedded.models, embedded.samples, study.execution)
    log.info("The embeddings of hub %s on %s are in %s.", hub.name, target.name, folder)
    return folder


def is_target_saved(study: Study, hub: Hub, target: Images) -> bool:
    return holds_embeddings(_folder(study, hub, target))


def _folder(study: Study, hub: Hub, target: Images) -> Path:
    assert study.save_to
    # Escaped as in a URL, so that any name is one visible folder on any system.
    unsafe = re.compile(r'^\.|[\\/:*?"<>|%]')
    parts = (unsafe.sub(lambda found: f"%{ord(found[0]):02X}", name) for name in (hub.name, target.name))
    return study.save_to.joinpath(*parts)


def _recipe(study: Study, hub: Hub, target: Images) -> dict[str, Any]:
    assert hub.config
    assert isinstance(target, DataSpec)
    if target.kind == "folder":
        target = replace(target, path=without_home(str(Path(str(target.path)).resolve())))
    else:  # the same images, by whichever route they came
        target = DataSpec(name=target.name, kind=target.kind, split=target.split)
    variants = [{key: getattr(settings, key) for key in OPTIONS} for settings in study.settings(hub)]
    options = {key: study.options[key] for key in OPTIONS}
    source = hub.variants[0].source
    return msgspec.to_builtins(
        Recipe(as_saved(hub.config), target, source, study.execution.dtype, options, variants)
    )
