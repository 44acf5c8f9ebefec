"""`save_embeddings=DIR`: a folder of embeddings for each hub and target, written as soon as it is ready."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from rest_repro import models, train
from rest_repro._errors import InputError, UnavailableError
from rest_repro._files import is_inside
from rest_repro._folders import MANIFEST, without_home
from rest_repro._progress import log
from rest_repro.features import (
    EMBEDDINGS_FOLDER,
    Located,
    add_accuracies,
    check_replaceable,
    embed,
    evict,
    holds_embeddings,
    is_saved,
    save_embeddings,
)
from rest_repro.grid._config import HubConfig
from rest_repro.grid._image_sets import ImageSets
from rest_repro.grid._study import Hub, Study
from rest_repro.grid._truth import TrainedCell
from rest_repro.inputs import DataSpec

# The keys of the configuration that choose images or pixels.
OPTIONS = ("k", "samples", "labelled_samples", "labelled_per_class", "seed", "preprocess", "order")


@dataclass
class SaveRecipe:
    """What a run was asked for. It is part of the format of saved embeddings."""

    hub: HubConfig
    target: DataSpec
    source: str
    precision: str
    options: dict[str, Any]
    variants: list[dict[str, Any]]  # those options as each variant and seed has them
    members: dict[str, str] = field(default_factory=dict)  # the whole hub's labels, where `hub.only` is set


def recipe_of(stored: dict[str, Any], folder: Path) -> SaveRecipe:
    try:
        recipe = msgspec.convert(stored, SaveRecipe)
    except msgspec.ValidationError as error:
        raise InputError(f"{folder / MANIFEST} is damaged: {error}.") from error
    # Before version 3 there was one order, the hashed one.
    variants = [{"order": "hashed", **variant} for variant in recipe.variants]
    return replace(recipe, variants=variants)


def as_saved(hub: HubConfig) -> HubConfig:
    """With its entries spelt out, and without this machine's folder. The variants hold the order."""
    return replace(hub, models=without_home(models.hub_entries(vars(hub))), include=[], path=None, order=None)


def check_saving(study: Study, out: Path | None) -> None:
    """Refuse now what would fail after hours, or would replace other embeddings."""
    assert study.save_to
    if holds_embeddings(study.save_to):
        raise InputError(f"{study.save_to} holds the embeddings of one ranking. Name another folder.")
    if is_inside(study.save_to, out):
        raise InputError(
            "Results and embeddings need a folder each, so save_embeddings must lie outside out."
        )
    for hub, target in product(study.hubs, study.targets):
        folder = _folder(study, hub, target)
        EMBEDDINGS_FOLDER.check_destination(folder)
        if manifest := EMBEDDINGS_FOLDER.manifest(folder):
            new = _recipe(study, hub, target)
            # Through the schema, so that a key which a later release adds has its default.
            stored = manifest.get("recipe")
            old = msgspec.to_builtins(asdict(recipe_of(stored, folder))) if stored else {}
            if differing := [key for key in new if old.get(key) != new[key]]:
                raise InputError(
                    f"{folder} holds embeddings that differ in their {differing[0]}, and saving would delete "
                    "them. Repeat the command that saved them, or name another folder."
                )


def save_target(
    study: Study,
    hub: Hub,
    located: Located,
    target: DataSpec,
    sets: ImageSets,
    trained: Sequence[TrainedCell] = (),
) -> Path:
    """A folder that holds all this already is left alone, so a second run only adds what is missing."""
    folder, execution = _folder(study, hub, target), study.execution
    samples = sets.samples_to_save(target, study.settings(hub))
    # A run that lacks a model or the source may still find all that it needs in the folder, and save nothing.
    if not located.failures and samples.settings.source == hub.variants[0].source:
        check_replaceable(folder, samples, located.cards, execution.dtype)
    embedding = partial(embed, samples, located, execution)
    embeddings = embedding(verify=False)  # features that were saved may have left the cache since
    if not embeddings.entries:
        raise UnavailableError(next(iter(embeddings.failures.values())).reason)
    if not is_saved(folder, embeddings.samples, embeddings.entries):
        embeddings = embedding(verify=True)
        save_embeddings(embeddings, folder, _recipe(study, hub, target))
    cells = {
        cell["model"]: cell
        for cell in trained
        if (cell["hub"], cell["target"]) == (hub.name, target.name) and cell["model"] in embeddings.models
    }
    if cells:
        add_accuracies(folder, train.describe(study.truth), cells)
    evict(embeddings, execution)
    log.info("The embeddings of hub %s on %s are in %s.", hub.name, target.name, folder)
    return folder


def is_target_saved(study: Study, hub: Hub, target: DataSpec) -> bool:
    return holds_embeddings(_folder(study, hub, target))


def _folder(study: Study, hub: Hub, target: DataSpec) -> Path:
    assert study.save_to
    # Escaped as in a URL, so that any name is one visible folder on any system.
    unsafe = re.compile(r'^\.|[\\/:*?"<>|%]')
    parts = (unsafe.sub(lambda found: f"%{ord(found[0]):02X}", name) for name in (hub.name, target.name))
    return study.save_to.joinpath(*parts)


def _recipe(study: Study, hub: Hub, target: DataSpec) -> dict[str, Any]:
    if target.kind == "folder":
        target = replace(target, path=without_home(str(Path(str(target.path)).resolve())))
    else:  # the same images, by whichever route they came
        target = DataSpec(name=target.name, kind=target.kind, split=target.split)
    variants = [{key: getattr(settings, key) for key in OPTIONS} for settings in study.settings(hub)]
    options = {key: study.options[key] for key in OPTIONS if key != "order"}
    source = hub.variants[0].source
    members = dict(hub.members) if hub.config.only else {}
    return msgspec.to_builtins(
        SaveRecipe(as_saved(hub.config), target, source, study.execution.dtype, options, variants, members)
    )
