"""`python -m rest_repro`: the only module that knows Hydra."""

import os
import sys
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, OverrideParseException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rest_repro._console import short_errors, show_status
from rest_repro._errors import InputError, unknown_name
from rest_repro._presets import CONF, preset_names, read_preset
from rest_repro._records import Settings
from rest_repro.grid import OPTIONS, Config, finish_sweep, run_job

_GROUPS = ("sampling", "weighting", "cluster", "hydra")
# Hydra reads 2024_01 as the number 202401, which would name another folder.
_PATH_KEYS = (
    "out",
    "ground_truth",
    "scores",
    "redraw",
    "embeddings",
    "save_embeddings",
    "hub.path",
    "target.path",
    "source.path",
)
_IMAGE_KEYS = {*OPTIONS, "sampling", "repeats", "precision", "source", "source.path"}


def _typed(config: DictConfig) -> Config:
    """Merge into the schema once more: `+key=value` and overlays can add keys that it does not have."""
    values = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    merged = OmegaConf.merge(OmegaConf.structured(Config), OmegaConf.to_container(values, resolve=True))
    return cast(Config, OmegaConf.to_object(merged))


def _job(config: DictConfig) -> None:
    show_status()  # a launcher starts this in a new process
    context = HydraConfig.get()
    overrides = list(context.overrides.task)
    chosen = context.runtime.choices["metrics"]
    keys = {one.partition("=")[0] for one in overrides}
    if "metrics" in keys and "metrics.names" not in keys and chosen in preset_names("metrics"):
        config.metrics.names = read_preset("metrics", chosen)["names"]  # an overlay's list would win
    if context.mode != RunMode.MULTIRUN:
        run_job(_typed(config), overrides)
        return
    folder = Path(context.sweep.dir, context.callbacks["last_step"].jobs, str(context.job.num))
    # Hydra keeps the whole sweep's configuration there. A job's own holds only its own values.
    sweep = cast(DictConfig, OmegaConf.load(Path(context.sweep.dir, "multirun.yaml")))
    run_job(_typed(config), overrides, folder, _swept(sweep).get("target.path", []))


def _swept(sweep: DictConfig) -> dict[str, list[str]]:
    """The values of each key that a sweep varies, on its command line or in an overlay."""
    in_overlay = [f"{key}={values}" for key, values in (sweep.hydra.sweeper.get("params") or {}).items()]
    overrides = OverridesParser.create().parse_overrides([*in_overlay, *sweep.hydra.overrides.task])
    return {
        one.key_or_group: [str(getattr(value, "text", value)) for value in one.sweep_iterator()]
        for one in overrides
        if one.is_discrete_sweep()
    }


class _LastStep(Callback):
    """After a sweep, combine its jobs' tables; after sharded jobs, score across the hub."""

    def __init__(self, jobs: str) -> None:
        self._jobs = jobs

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        sweep = Path(config.hydra.sweep.dir)
        # Hydra turns a callback's exception into a warning, but lets SystemExit through.
        with short_errors(Exception):
            typed = _typed(config)
            typed.out = typed.out or sweep / "combined"
            if typed.shards > 1 or "shard" in _swept(config):
                run_job(typed, list(config.hydra.overrides.task))
            else:
                finish_sweep(sweep / self._jobs, typed.out, strict=typed.strict)


def _check_key(key: str) -> None:
    node: Any = Config()
    for depth, name in enumerate(key.replace("/", ".").split(".")):
        if not is_dataclass(node) or (depth == 0 and name in _GROUPS):
            return
        known = [field.name for field in fields(node)]
        if name not in known:
            raise unknown_name("setting", name, [*known, *(_GROUPS if depth == 0 else ())])
        node = getattr(node, name)


def _check_values(override: Override) -> None:
    """Every value of a sweep is checked now, not when its job comes up."""
    key = override.key_or_group
    values = override.sweep_iterator() if override.is_discrete_sweep() else [override.value()]
    if key in ("alpha", "gamma", "k", "samples", "labelled_samples", "seed"):
        for value in values:
            if isinstance(value, int | float):
                Settings(**{key: value})  # type: ignore[arg-type]


def _checked(arguments: Sequence[str]) -> list[str]:
    """Refuse what Hydra would answer with misleading advice, and put flags before overrides, as it needs."""
    flags, overrides, parsed = [], [], []
    for argument in arguments:
        if argument.startswith("-") or "=" not in argument:
            flags.append(argument)
            continue
        key, _, text = argument.partition("=")
        try:
            override = OverridesParser.create().parse_overrides([argument])[0]
        except OverrideParseException:
            override = None
        is_path = key in _PATH_KEYS and text != "null"
        if is_path and (override is None or isinstance(override.value(), int | float | list)):
            overrides.append(f"{key}='{text.replace(chr(39), chr(92) + chr(39))}'")
            continue
        if override is None:
            raise InputError(f"Hydra cannot read {argument}. Quote the value twice: \"{key}='...'\".")
        _check_key(override.key_or_group.partition("@")[0])
        _check_values(override)
        # Only the user's metric knows these keys, and Hydra wants a key that it lacks to be marked.
        overrides.append(f"++{argument}" if key.startswith("params.") else argument)
        parsed.append(override)
    swept = {override.key_or_group for override in parsed if override.is_sweep_override()} - {"shard"}
    if swept and any(override.key_or_group in ("shards", "cluster") for override in parsed):
        raise InputError(
            f"Sharded jobs cannot also sweep {min(swept)}. Sweep afterwards: the cache makes it quick."
        )
    if (varied := swept & _IMAGE_KEYS) and any(
        override.startswith("save_embeddings=") for override in overrides
    ):
        raise InputError(
            f"The jobs of a sweep over {min(varied)} would replace each other's embeddings. Save them once "
            "(repeats=N saves several seeds), then sweep with embeddings=DIR."
        )
    if "redraw" in swept and any(override.startswith("out=") for override in overrides):
        raise InputError("Each folder that is redrawn needs its own out. Leave out unset, or redraw one.")
    return flags + overrides


def main() -> None:
    show_status()
    ConfigStore.instance().store(name="schema", node=Config)
    traceback = os.environ.get("HYDRA_FULL_ERROR") == "1"
    # This makes Hydra raise errors instead of printing their tracebacks.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    with short_errors(traceback=traceback):
        sys.argv[1:] = _checked(sys.argv[1:])
        try:
            hydra.main(version_base="1.3", config_path=str(CONF), config_name="config")(_job)()
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_explained(error)) from error


def _explained(error: BaseException) -> str:
    """Hydra's message and its cause on one line, without the search path and the schema's type names."""
    messages = [str(one) for one in (error, error.__cause__) if one]
    lines = [
        line.strip()
        for message in messages
        for line in message.partition("Config search path")[0].splitlines()
    ]
    kept = [
        line
        for line in dict.fromkeys(lines)
        if line and not line.startswith(("object_type", "reference_type"))
    ]
    return " ".join(kept)


if __name__ == "__main__":
    main()
