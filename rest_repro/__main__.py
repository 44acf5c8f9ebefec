"""`python -m rest_repro`: the only module that knows Hydra."""

import io
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import (
    ExitStack,
    chdir,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
    suppress,
)
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.conf import HydraConf
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.core.utils import JobReturn
from hydra.errors import HydraException, OverrideParseException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rest_repro._console import (
    ENDING,
    log_to_root,
    short_errors,
    show_status,
)
from rest_repro._errors import CallbackError, InputError
from rest_repro._presets import CONF, preset_names, read_preset
from rest_repro._progress import log
from rest_repro._records import Settings
from rest_repro.grid import (
    Config,
    SweepJob,
    as_it_runs,
    check_key,
    check_sweep,
    finish_shards,
    finish_sweep,
    key_of,
    new_sweep_folder,
    recorded,
    run_folder,
    run_job,
    sweeping,
)

_HYDRA_FOLDERS = ("hydra.run.dir", "hydra.sweep.dir")
# Hydra reads 2024_01 as the number 202401, which would name another folder.
_PATH_KEYS = (
    "out",
    "ground_truth",
    "second_ground_truth",
    "scores",
    "redraw",
    "embeddings",
    "save_embeddings",
    "hub.path",
    "target.path",
    "source.path",
    *_HYDRA_FOLDERS,
)


@contextmanager
def _past_hydra() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise CallbackError from error


def _typed(config: DictConfig) -> Config:
    """Merge into the schema once more: `+key=value` and overlays can add keys that it does not have."""
    values = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    with _short_hydra_errors():
        merged = OmegaConf.merge(OmegaConf.structured(Config), OmegaConf.to_container(values, resolve=True))
        return cast(Config, OmegaConf.to_object(merged))


def _job(config: DictConfig) -> None:
    context = HydraConfig.get()
    overrides, folder = list(context.overrides.task), Path(context.runtime.output_dir)
    # Under hydra.job.chdir too, every relative path starts where the command was typed.
    with chdir(context.runtime.cwd), _own_files_held(context):
        if folder.is_relative_to(Path.cwd()):
            folder = folder.relative_to(Path.cwd())
        sweep, job = Path(context.sweep.dir), None
        if context.mode == RunMode.MULTIRUN:
            job = _sweep_job(sweep, context.job.num, folder, overrides)
        _start_logging(context, job)
        with recorded(job, sweep) if job else nullcontext():
            typed = _typed(config)
            _warn_of_overruled_groups(config, context)
            run_job(typed, overrides, folder, job)


@contextmanager
def _own_files_held(context: HydraConf) -> Iterator[None]:
    """A new result folder may hold only files that the command has open, and Hydra has closed its own."""
    with ExitStack() as stack:
        if context.output_subdir is not None:
            for name in ("config.yaml", "hydra.yaml", "overrides.yaml"):
                stack.enter_context(Path(context.runtime.output_dir, context.output_subdir, name).open())
        yield


def _start_logging(context: HydraConf, job: SweepJob | None) -> None:
    """A launcher may start a job in a new process. A sweep's first job speaks, and the others only warn."""
    if has_own_logging := bool(context.job_logging["root"]):
        log_to_root()
    else:
        show_status()
    if job:
        log.info("Job %d: %s", job.number, " ".join(job.swept))
        if job.number and not has_own_logging:
            show_status(warnings_only=True)


def _warn_of_overruled_groups(config: DictConfig, context: HydraConf) -> None:
    """Hydra merges an overlay last, so its plain values beat a group that the command line chooses."""
    given = set(map(key_of, context.overrides.task))
    for group, prefix in (("metrics", "metrics."), ("weighting", ""), ("sampling", "")):
        if group in given and (chosen := context.runtime.choices[group]) in preset_names(group):
            for name, value in read_preset(group, chosen).items():
                if (key := prefix + name) not in given and OmegaConf.select(config, key) != value:
                    log.warning("An overlay's %s wins over %s=%s. Set %s itself.", key, group, chosen, key)


def _sweep_job(sweep: Path, number: int, folder: Path, overrides: Sequence[str]) -> SweepJob:
    # Hydra keeps the whole sweep's configuration there. A job's own holds only its own values.
    swept = _swept(cast(DictConfig, OmegaConf.load(sweep / "multirun.yaml")))
    values = swept["target.path"].sweep_iterator() if "target.path" in swept else ()
    paths = [str(getattr(value, "text", value)) for value in values]
    return SweepJob(
        number, str(folder), [one.lstrip("+") for one in overrides if key_of(one) in swept], paths
    )


def _swept(sweep: DictConfig) -> dict[str, Override]:
    """The keys that a sweep varies, on its command line or in an overlay."""
    in_overlay = [f"{key}={values}" for key, values in (sweep.hydra.sweeper.get("params") or {}).items()]
    overrides = OverridesParser.create().parse_overrides([*in_overlay, *sweep.hydra.overrides.task])
    last = {one.key_or_group: one for one in overrides}
    return {key: one for key, one in last.items() if one.is_sweep_override()}


class _Hooks(Callback):
    """Choose the default folders, take back those that stay empty, and end a sweep."""

    def on_run_start(self, config: DictConfig, **_: Any) -> None:
        with _past_hydra():
            out, name = _early_value(config, "out"), _early_value(config, "experiment.name")
            name = name or ("redraw" if _early_value(config, "redraw") else "run")
            config.hydra.run.dir = str(run_folder(config.hydra.run.dir or out, name))

    def on_run_end(self, config: DictConfig, job_return: JobReturn, **_: Any) -> None:  # type: ignore[override]
        # This raises the job's error, after a line of Hydra's that only repeats the command.
        with _past_hydra(), redirect_stderr(io.StringIO()):
            _ = job_return.return_value

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        with _past_hydra():
            if not config.hydra.sweep.dir:
                config.hydra.sweep.dir = folder = new_sweep_folder().as_posix()
                # Each job composes its configuration anew.
                config.hydra.overrides.hydra.append(f"hydra.sweep.dir={folder}")
            ENDING.get().enter_context(sweeping(Path(config.hydra.sweep.dir), partial(_finish, config)))


def _early_value(config: DictConfig, key: str) -> str:
    """Outside a job, where an interpolation of Hydra's own values has none."""
    value = OmegaConf.select(config, key, throw_on_resolution_failure=False)
    return "" if value is None else str(value)


def _finish(config: DictConfig, jobs: Sequence[SweepJob], complete: bool) -> None:
    """After a sweep, combine its jobs' tables; after sharded jobs, score across the hub."""
    show_status()
    out = Path(_early_value(config, "out") or Path(config.hydra.sweep.dir, "combined")).expanduser()
    if config.shards == 1 and "shard" not in _swept(config):
        finish_sweep(jobs, out, strict=config.strict)
    elif complete:
        finish_shards(_typed(config), list(config.hydra.overrides.task), out)


def _check_values(override: Override) -> None:
    """Every value of a sweep is checked now, not when its job comes up."""
    key = override.key_or_group
    if key in ("alpha", "gamma", "k", "samples", "labelled_samples", "seed"):
        for value in override.sweep_iterator() if override.is_discrete_sweep() else [override.value()]:
            if isinstance(value, int | float):
                Settings(**{key: value})  # type: ignore[arg-type]


def _checked(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The flags and the overrides, which Hydra needs apart. Refuses what it would answer misleadingly."""
    flags, overrides, parsed = [], [], []
    for argument in arguments:
        if argument.startswith("-") or "=" not in argument:
            flags.append(argument)
            continue
        key, _, text = argument.partition("=")
        if key in _HYDRA_FOLDERS and text.startswith("~"):  # Hydra would make a folder of that name
            argument = f"{key}={(text := str(Path(text).expanduser()))}"
        try:
            override = OverridesParser.create().parse_overrides([argument])[0]
        except OverrideParseException:
            override = None
        is_path = key in _PATH_KEYS and text != "null"
        if is_path and (override is None or isinstance(override.value(), int | float | list)):
            overrides.append(f"{key}={_in_grammar(text)}")
            continue
        if override is None:
            raise InputError(f"Hydra cannot read {argument}. Quote the value twice: \"{key}='...'\".")
        check_key(override.key_or_group.partition("@")[0])
        _check_values(override)
        # Only the user's metric knows these keys, and Hydra wants a key that it lacks to be marked.
        overrides.append(f"++{argument}" if key.startswith("params.") else argument)
        parsed.append(override)
    swept = {override.key_or_group for override in parsed if override.is_sweep_override()} - {"shard"}
    check_sweep(swept, set(map(key_of, overrides)))
    return flags, overrides


def _overruled(flags: Sequence[str], overrides: Sequence[str]) -> Iterator[str]:
    """More overrides, with which `--cfg` prints what would run: an experiment's variants, for instance."""
    with redirect_stdout(io.StringIO()) as printed:
        _run_hydra([*flags, "--cfg=job", "--package=_global_", *overrides])
    with suppress(InputError):  # a configuration that cannot run is printed as it is
        config = _typed(cast(DictConfig, OmegaConf.create(printed.getvalue())))
        composed, runs = asdict(config), asdict(as_it_runs(config, set(map(key_of, overrides))))
        for key, value in runs.items():
            if isinstance(value, dict):
                changed = (name for name in value if value[name] != composed[key][name])
                yield from (f"{key}.{name}={_in_grammar(value[name])}" for name in changed)
            elif value != composed[key]:
                yield f"{key}={_in_grammar(value)}"


def _in_grammar(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_in_grammar(one)}' for key, one in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_in_grammar, value))}]"
    return QuotedString(value, Quote.single).with_quotes() if isinstance(value, str) else json.dumps(value)


def _run_hydra(arguments: Sequence[str]) -> None:
    sys.argv[1:] = arguments
    try:
        hydra.main(version_base="1.3", config_path=str(CONF), config_name="config")(_job)()
    except CallbackError as carrier:
        error = cast(Exception, carrier.__cause__)
        raise error from error.__cause__


def main() -> None:
    show_status()
    ConfigStore.instance().store(name="schema", node=Config)
    OmegaConf.register_new_resolver("basename", lambda path: Path(str(path)).name, replace=True)
    traceback = os.environ.get("HYDRA_FULL_ERROR") == "1"
    # This makes Hydra raise errors instead of printing their tracebacks.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    with short_errors(traceback=traceback), _short_hydra_errors(), ExitStack() as ending:
        ENDING.set(ending)
        flags, overrides = _checked(sys.argv[1:])
        if any(flag.partition("=")[0] in ("--cfg", "-c") for flag in flags):
            overrides = [*overrides, *_overruled(flags, overrides)]
        _run_hydra([*flags, *overrides])


@contextmanager
def _short_hydra_errors() -> Iterator[None]:
    try:
        yield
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
