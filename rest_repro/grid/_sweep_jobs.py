"""How each job of a sweep ended. Jobs may run on other machines, so each says it in a file."""

import json
import shutil
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rest_repro._console import remove_if_empty
from rest_repro._errors import RestError
from rest_repro._files import atomic_write
from rest_repro._progress import log
from rest_repro.inputs import some

_RECORDS = ".jobs"


@dataclass
class SweepJob:
    number: int
    folder: str  # Hydra's output directory
    swept: list[str]  # the overrides that the sweep varies
    target_paths: list[str]  # those of all the sweep's jobs
    has_results: bool = False
    failure: str = "It was stopped before it finished."  # stands if the job is killed
    traceback: str = ""

    @property
    def name(self) -> str:
        return f"job {self.number} ({' '.join(self.swept)})" if self.swept else f"job {self.number}"


@contextmanager
def recorded(job: SweepJob, sweep: Path) -> Iterator[None]:
    """Record a failure instead of raising it, so that the other jobs' results are kept."""
    _write(job, sweep)
    try:
        yield
        job.failure = ""
    except (Exception, SystemExit) as error:  # a user's metric may exit
        expected = isinstance(error, RestError | OSError)
        job.failure = str(error) if expected else f"{type(error).__name__}: {error}"
        job.traceback = traceback.format_exc()
        log.warning("Job %d failed: %s", job.number, job.failure if expected else job.traceback)
    _write(job, sweep)


@contextmanager
def sweeping(sweep: Path, finish: Callable[[Sequence[SweepJob], bool], None]) -> Iterator[None]:
    """The block launches the jobs. `finish` then gets them, and whether all went well, even if it did not."""
    records = sweep / _RECORDS
    shutil.rmtree(records, ignore_errors=True)  # an earlier sweep's jobs must not join this one's table
    crash = None
    try:
        yield
    except Exception as error:
        crash = error
    finally:
        jobs = [SweepJob(**json.loads(path.read_bytes())) for path in records.glob("*.json")]
        jobs.sort(key=lambda job: job.number)
        shutil.rmtree(records, ignore_errors=True)
        remove_if_empty(*(Path(job.folder) for job in jobs))
    if crash and not jobs:
        raise crash
    finish(jobs, crash is None and not any(job.failure for job in jobs))
    if crash or any(job.failure for job in jobs):
        raise _failure(jobs, crash) from crash


def _write(job: SweepJob, sweep: Path) -> None:
    with atomic_write(sweep / _RECORDS / f"{job.number}.json") as file:
        file.write(json.dumps(vars(job)).encode())


def _failure(jobs: Sequence[SweepJob], crash: Exception | None) -> RestError:
    failed = [job for job in jobs if job.failure]
    causes = list(dict.fromkeys(job.failure for job in failed))
    sentences = [f"The first: {causes[0]}"] if len(causes) > 1 else causes[:]
    # Where all fail alike, the command is at fault, and not some of its values.
    if failed and (crash or len(failed) < len(jobs) or len(causes) > 1):
        names = some([job.name for job in failed], 10)
        sentences.insert(0, f"{len(failed)} of {len(jobs)} jobs failed: {names}.")
    if crash:
        sentences.append(f"The launcher stopped, so some jobs may not have run: {crash}")
    error = RestError(" ".join(sentences))
    error.add_note(next((job.traceback for job in jobs if job.traceback), ""))
    return error
