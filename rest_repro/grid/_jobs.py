"""What Hydra's command line can ask for: one run, a job of a sweep, the end of a sweep, or a redraw."""

import textwrap
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from rest_repro._errors import InputError, RestError
from rest_repro._progress import human_size, log
from rest_repro._spelling import AS_KEYS, spelling
from rest_repro.grid._accuracies import check_choices
from rest_repro.grid._config import Config
from rest_repro.grid._disk import disk_use
from rest_repro.grid._from_saved import describe_saved
from rest_repro.grid._keys import key_of
from rest_repro.grid._outside import judge_scores
from rest_repro.grid._plan import describe_plan
from rest_repro.grid._resolve import resolve
from rest_repro.grid._run import run_shard, run_study, save_study
from rest_repro.grid._saving import check_saving
from rest_repro.grid._sweep import combine
from rest_repro.grid._sweep_jobs import SweepJob
from rest_repro.report import describe_results, publish
from rest_repro.results import RESULT_FOLDER, TABLE_COLUMNS, Results, read_results, result_folder

# The keys that cannot change a measured value.
_REDRAW_KEYS = ("redraw", "out", "experiment", "strict", "download", "device", "hydra")
_MEASURING_KEYS = ("experiment.references", "experiment.fresh_cache", "experiment.lower_is_better")


def run_job(config: Config, overrides: Sequence[str], folder: Path, job: SweepJob | None = None) -> None:
    """`folder` is Hydra's. A job of a sweep writes its tables there, and leaves `out` to `finish_sweep`."""
    out = folder if job else config.out or folder
    for destination in {out, config.out or out}:
        RESULT_FOLDER.check_destination(destination)
    given = set(map(key_of, overrides))
    if config.redraw and job:
        _redraw_quietly(_stored(config, given), config.out or out, strict=config.strict)
    elif config.redraw:
        _report(_stored(config, given), out, strict=config.strict)
    elif config.scores:
        _report(judge_scores(config, overrides, in_sweep=bool(job)), out, strict=config.strict)
    elif job:
        if results := _measure(config, overrides, out, job.target_paths, plans=job.number == 0):
            with result_folder(results, out):
                job.has_results = True
    elif results := _measure(config, overrides, out, plans=True):
        _report(results, out, strict=config.strict)


def finish_sweep(jobs: Sequence[SweepJob], out: Path, *, strict: bool) -> None:
    """Combine the jobs that finished. The notes name the others."""
    folders = [Path(job.folder) for job in jobs if job.has_results and not job.failure]
    if len(set(folders)) < len(folders):
        raise InputError(
            "The sweep's jobs replaced each other's results. Give each its own hydra.sweep.subdir."
        )
    if folders:
        results = combine([read_results(folder) for folder in folders])
        missing = [f"The tables lack {job.name}, which failed: {job.failure}" for job in jobs if job.failure]
        _report(results.with_record(notes=[*results.record.notes, *missing]), out, strict=strict)


def finish_shards(config: Config, overrides: Sequence[str], out: Path) -> None:
    """Score across the hub, from the cache that the jobs filled."""
    if results := _measure(config, overrides, out, plans=False):
        _report(results, out, strict=config.strict)


@spelling(AS_KEYS, True)
def _measure(
    config: Config, overrides: Sequence[str], out: Path, target_paths: Sequence[str] = (), *, plans: bool
) -> Results | None:
    """None where the job only fills the cache or saves embeddings."""
    study = resolve(config, set(map(key_of, overrides)), target_paths)
    check_choices(study)
    if study.save_to:
        check_saving(study, config.out or out)
    if config.shard is not None and (study.save_to or not all(one.is_cached for one in study.metrics)):
        # The last step will read the features again.
        study = replace(study, execution=replace(study.execution, keep_features=None))
    if is_last_step := config.shard is None and config.shards > 1:
        # It runs on the launching machine, which should load no network.
        study = replace(study, execution=replace(study.execution, times_latency=False))
    checks_disk = config.check_disk and not is_last_step
    if config.embeddings:
        if plans:
            log.info("%s", describe_saved(study))
    elif not config.shard and (plans or checks_disk):  # of a cluster's jobs, the first speaks for all
        disk = disk_use(study, may_load=not is_last_step)
        if plans:
            log.info("%s", describe_plan(study, disk, may_load=not is_last_step))
        elif disk.download_bytes:
            log.warning("This job downloads about %s.", human_size(disk.download_bytes))
        if checks_disk:
            disk.check()
    if config.shard is not None:
        run_shard(study, config.shard, config.shards)
        return None
    if study.save_to and not (study.metrics or study.trains):
        save_study(study)
        return None
    return run_study(study).with_record(overrides=[one for one in overrides if not one.startswith("out=")])


def _stored(config: Config, given: Collection[str]) -> Results:
    """The folder to redraw, with the tables and figures that the command line asks for."""
    for key in sorted(given):
        if key.replace("/", ".").partition(".")[0] not in _REDRAW_KEYS or key in _MEASURING_KEYS:
            raise InputError(
                f"redraw measures nothing, so it cannot apply {key}. Repeat the folder's own command with it "
                "(manifest.json has the overrides): the cache keeps all that does not change."
            )
    results = read_results(str(config.redraw))
    asked = {key: value for key, value in vars(config.experiment).items() if f"experiment.{key}" in given}
    overlay = "experiment" in given or (config.experiment.name and "name" not in asked)
    experiment = config.experiment if overlay else replace(results.record.experiment, **asked)
    return results.with_record(experiment=experiment)


def _report(results: Results, out: Path, *, strict: bool) -> None:
    print(describe_results(results, publish(results, out), out))
    _check_complete(results, strict=strict)


def _redraw_quietly(results: Results, out: Path, *, strict: bool) -> None:
    publish(results, out)
    files = (RESULT_FOLDER.manifest(out) or {})["files"]
    drawn = " ".join(name for name in files if name.removesuffix(".csv") not in TABLE_COLUMNS)
    indented = textwrap.wrap(drawn, 110, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
    print(f"{out}:", *indented, sep="\n", flush=True)
    _check_complete(results, strict=strict)


def _check_complete(results: Results, *, strict: bool) -> None:
    if strict and results.record.not_measured:
        raise RestError("Some cells were not measured (the results list them), and strict=true.")
