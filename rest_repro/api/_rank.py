"""`rank`: read, check, and then run or return the plan."""

from typing import Any

from rest_repro._option import takes_options
from rest_repro._options import RankRequest
from rest_repro._progress import log
from rest_repro.api._job import prepare
from rest_repro.api._plan import Plan
from rest_repro.report import describe_lines


@takes_options(RankRequest)
def rank(request: RankRequest, given: frozenset[str]) -> Any:
    """Rank pretrained models by how well they promise to fine-tune on `images`, and return a `Ranking`.

    With `dry_run`, it returns a plan instead: print that, take its `to_dict()`, or `run()` it. For
    embeddings, options that are left out keep the values that they were made with. Any input that cannot be
    used raises `RestError`, with the cause and the remedy.
    """
    plan = Plan(prepare(request, given))
    if request.dry_run:
        return plan
    log.info("%s", describe_lines(plan.reading.lines()))
    return plan.run()
