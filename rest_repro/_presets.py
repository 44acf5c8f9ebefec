"""Read the YAML presets of `conf/` without Hydra, for code that names a hub or a target."""

from pathlib import Path
from typing import Any

import yaml

from rest_repro._errors import unknown_name

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries `conf/` inside the package, and a clone beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def preset_names(group: str) -> list[str]:
    """The options of a config group."""
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def read_preset(group: str, name: str) -> dict[str, Any]:
    """The content of `conf/<group>/<name>.yaml`."""
    if name not in preset_names(group):
        raise unknown_name(group, name, preset_names(group))
    return yaml.safe_load((CONF / group / f"{name}.yaml").read_text(encoding="utf-8"))
