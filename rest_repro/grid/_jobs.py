"""What Hydra's command line can ask for: one run, a job of a sweep, the end of a sweep, or a redraw."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from rest_repro._console import new_output_folder
from rest_repro._errors import InputError, RestError
from rest_repro._progress import log
from rest_repro.grid._accuracies import check_choices
from rest_repro.grid._config import Config
from rest_repro.grid._disk import disk_use
from rest_repro.grid._from_saved import describe_saved
from rest_repro.grid._outside import judge_scores
from rest_repro.grid._plan import describe_plan
from rest_repro.grid._resolve import resolve
from rest_repro.grid._run import run_shard, run_study, save_study
from rest_repro.grid._saving import check_saving
from rest_repro.grid._sweep import combine
from rest_repro.report import describe_results, publish
from rest_repro.results import RESULT_FOLDER, Results, read_results, result_folder

# The keys that cannot change a measured value.
_REDRAW_KEYS = ("redraw", "out", "experiment", "strict", "download", "device", "hydra")
_MEASURING_KEYS = ("experiment.references", "experiment.fresh_cache", "experiment.lower_is_better")


def run_job(
    config: Config,
    overrides: Sequence[str],
    sweep_folder: Path | None = None,
    swept_paths: Sequence[str] = (),
) -> None:
    """A job of a sweep writes its tables to `sweep_folder`, and leaves the report to `finish_sweep`.

    `swept_paths` are the values of `target.path` in all of the sweep's jobs.
    """
    out = config.out
    RESULT_FOLDER.check_destination(out or Path("outputs", "run", "new"))
    given = {override.lstrip("+~").partition("=")[0] for override in overrides}
    if config.redraw:
        _report(_stored(config, given), out, strict=config.strict)
        return
    if config.scores:
        _report(judge_scores(config, overrides, in_sweep=bool(sweep_folder)), out, strict=config.strict)
        return
    study = resolve(config, given, swept_paths)
    check_choices(study)
    if study.save_to:
        check_saving(study, config.out)
    if config.shard is not None and (study.save_to or not all(one.is_cached for one in study.metrics)):
        # The last step will read the features again.
        study = replace(study, execution=replace(study.execution, keep_features=None))
    if is_last_step := config.shard is None and config.shards > 1:
        # It runs on the launching machine, which should load no network.
        study = replace(study, execution=replace(study.execution, times_latency=False))
    if config.embeddings:
        log.info("%s", describe_saved(study))
    elif not config.shard:  # of a cluster's jobs, the first speaks for all
        disk = disk_use(study, may_load=not is_last_step)
        log.info("%s", describe_plan(study, disk, may_load=not is_last_step))
        if config.check_disk and not is_last_step:
            disk.check()
    if config.shard is not None:
        run_shard(study, config.shard, config.shards)
        return
    if study.save_to and not (study.metrics or study.trains):
        save_study(study)
        return
    results = run_study(study).with_record(overrides=[one for one in overrides if not one.startswith("out=")])
    if sweep_folder:
        with result_folder(results, sweep_folder):
            return
    _report(results, out, strict=config.strict)


def finish_sweep(jobs_folder: Path, out: Path, *, strict: bool) -> None:
    folders = sorted(
        (path.parent for path in jobs_folder.glob("[0-9]*/manifest.json")), key=lambda path: int(path.name)
    )
    if folders:
        _report(combine([read_results(folder) for folder in folders]), out, strict=strict)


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


def _report(results: Results, out: Path | None, *, strict: bool) -> None:
    manifest = results.record
    out = out or new_output_folder(manifest.experiment.name or "run")
    tables = publish(results, out)
    print(describe_results(results, tables, out))
    if strict and manifest.not_measured:
        raise RestError("Some cells were not measured (listed above), and strict=true.")
