"""Read the packaged YAML presets without Hydra, for code that names a hub or a target."""

from importlib.resources import files
from typing import Any

import yaml

from rest_repro._errors import unknown_name


def preset_names(group: str) -> list[str]:
    """The options of a config group."""
    entries = (files("rest_repro.conf") / group).iterdir()
    return sorted(entry.name.removesuffix(".yaml") for entry in entries if entry.name.endswith(".yaml"))


def read_preset(group: str, name: str) -> dict[str, Any]:
    """The content of `conf/<group>/<name>.yaml`."""
    if name not in preset_names(group):
        raise unknown_name(group, name, preset_names(group))
    return yaml.safe_load((files("rest_repro.conf") / group / f"{name}.yaml").read_text(encoding="utf-8"))
