"""`hub.only`: run some members of a hub, under their own names and with their own accuracies."""

from collections.abc import Sequence
from dataclasses import replace

from rest_repro import models, published
from rest_repro._errors import InputError, unknown_name
from rest_repro._presets import preset_names, read_preset
from rest_repro._progress import log
from rest_repro.grid._config import HubConfig
from rest_repro.grid._study import Hub
from rest_repro.inputs import some


def with_members(hubs: Sequence[Hub], only: Sequence[str]) -> list[Hub]:
    """The hubs that have some of these members, each set to run just those. A label serves as a name."""
    if not only:
        return list(hubs)
    wanted = {str(name): str(name) for name in only}
    chosen = [published.by_own_names(wanted, hub.model_labels) for hub in hubs]
    for name in wanted:
        if not any(published.by_own_names({name: name}, hub.model_labels) for hub in hubs):
            if any(name in hub.members for hub in hubs):
                raise InputError(f"These embeddings were saved without {name}. Save them again with it.")
            known = dict.fromkeys(member for hub in hubs for member in hub.model_labels)
            raise unknown_name("member of the hub", name, known)
    return [
        replace(
            hub,
            config=replace(hub.config, only=[name for name in hub.members if name in names]),
            specs=[spec for spec in hub.specs if spec.name in names],
        )
        for hub, names in zip(hubs, chosen, strict=True)
        if names
    ]


def warn_of_members(hub: HubConfig) -> None:
    """In `hub.models`, `resnet50` is timm's default checkpoint, and not the hub's member of that name."""
    entries = models.hub_entries(read_preset("hub", hub.name)) if hub.name in preset_names("hub") else []
    members = {entry["name"] for entry in entries if "name" in entry}
    if mistaken := [name for name in hub.models if isinstance(name, str) and name in members]:
        log.warning(
            "In hub.models, %s means timm's default weights, which have no published accuracy. For those of "
            "hub %s, write 'hub.only=[%s]'.",
            *(some(mistaken), hub.name, ",".join(mistaken)),
        )
