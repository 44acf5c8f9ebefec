"""What the command line can ask for: one run, a job of a sweep, the end of a sweep, or a redraw."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rest_repro._console import new_output_folder
from rest_repro._errors import RestError
from rest_repro._progress import log
from rest_repro.report._publish import publish
from rest_repro.report._terminal import (
    describe_gaps,
    describe_notes,
    describe_scores,
    describe_sweep,
    describe_truth,
)
from rest_repro.results import Results, check_destination, read_results, result_folder
from rest_repro.runner._config import Config
from rest_repro.runner._plan import describe_plan
from rest_repro.runner._run import run_shard, run_study
from rest_repro.runner._study import resolve
from rest_repro.runner._sweep import combine


def run(config: Config, overrides: Sequence[str], sweep_folder: Path | None = None) -> None:
    """A job of a sweep writes its tables to `sweep_folder`, and leaves the report to `finish_sweep`."""
    out = Path(config.out).expanduser() if config.out else None
    check_destination(out or Path("outputs", "run", "new"))
    if config.redraw:
        stored = read_results(config.redraw)
        if config.experiment.name:
            stored.manifest["experiment"] = asdict(config.experiment)
        _report(stored, out)
        return
    study = resolve(config, {override.lstrip("+~").partition("=")[0] for override in overrides})
    if config.shard is not None:
        run_shard(study)
        return
    log.info("%s", describe_plan(study))
    results = run_study(study)
    results.manifest["overrides"] = [override for override in overrides if not override.startswith("out=")]
    if results.scores.empty and "ground_truth" not in results.manifest and not config.experiment.name:
        raise RestError(f"Nothing could be measured. {results.manifest['not_measured'][0]['reason']}")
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


def _report(results: Results, out: Path | None, *, strict: bool = False) -> None:
    manifest = results.manifest
    out = out or new_output_folder(manifest["experiment"]["name"] or "run")
    tables = publish(results, out)
    # An experiment's tables are its answer; its hundred rankings are in scores.csv.
    rankings = (
        "" if manifest["experiment"]["name"] and not results.agreement.empty else describe_scores(results)
    )
    rankings = describe_sweep(results) if "jobs" in manifest else rankings
    sections = [rankings, describe_truth(results), tables, describe_notes(results)]
    print("\n\n".join(filter(None, [*sections, f"Results: {out}", describe_gaps(results)])))
    if strict and manifest["not_measured"]:
        raise RestError("Some cells were not measured (listed above), and strict=true.")
