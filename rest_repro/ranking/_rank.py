"""`rank`: which of these models should be fine-tuned on these images?"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from rest_repro import inputs
from rest_repro._errors import InputError, UnavailableError
from rest_repro._presets import read_preset
from rest_repro._progress import log
from rest_repro._records import Metric, Settings
from rest_repro.features import Execution
from rest_repro.metrics import resolve_metrics
from rest_repro.models import parse_models
from rest_repro.published import read_ground_truth
from rest_repro.ranking._cell import Cell, measure_cell
from rest_repro.ranking._draws import Draws, reads_images
from rest_repro.ranking._ledger import Ledger
from rest_repro.ranking._plan import describe_downloads, locate_all
from rest_repro.ranking._verdict import judge
from rest_repro.report._html import ranking_fragment
from rest_repro.report._publish import publish
from rest_repro.report._standings import standings
from rest_repro.report._terminal import describe_ranking
from rest_repro.results import Results, check_destination

_HUB = "custom"
# k-NN leads where there are labels, and ReST where there are none: docs/benchmark.md says why.
_DEFAULT_METRICS = ("knn", "core")
_BUILT_IN_SOURCES = ("photos", "mini_imagenet")


class Ranking:
    """The answer of `rank`. Print it, or take `to_dataframe()`."""

    def __init__(self, results: Results) -> None:
        self._results = results

    @property
    def winner(self) -> str | None:
        """The first model's name, or None where a tie or resampling leaves no clear winner."""
        return self._results.manifest["verdict"]["winner"]

    @property
    def verdict(self) -> str:
        """How far to trust the ranking, in plain sentences."""
        return " ".join(self._results.manifest["verdict"]["sentences"])

    @property
    def results(self) -> Results:
        """Every table and the manifest, as `read_results` gives them."""
        return self._results

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each model, best first: rank, model, a column for each metric, and the model's cost."""
        return standings(self._results)

    def save(self, out: str | os.PathLike[str]) -> Path:
        """Write a result folder with `report.html`, and return its path."""
        folder = Path(out).expanduser()
        publish(self._results, folder)
        return folder

    def __repr__(self) -> str:
        return describe_ranking(self._results)

    def _repr_html_(self) -> str:
        return ranking_fragment(self._results)


def rank(
    images: Any,
    models: Any = "small",
    *,
    labels: Sequence[Any] | None = None,
    source: Any = "photos",
    metrics: str | Callable[..., float] | Iterable[str | Callable[..., float]] = _DEFAULT_METRICS,
    samples: int | None = None,
    labelled_samples: int | None = 2000,
    resamples: int = 30,
    alpha: float = Settings.alpha,
    gamma: float = Settings.gamma,
    seed: int = 0,
    preprocess: str = "native",
    device: str = "auto",
    precision: str = "float32",
    download: bool = True,
    ground_truth: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Ranking:
    """Rank pretrained models by how well they promise to fine-tune on `images`.

    Args:
        images: A folder (flat, or one folder for each class), a CSV of paths and labels, a sequence of PIL
            images, arrays or paths, or a torch data set.
        models: A hub's name, or a list of model names, patterns, checkpoints and `torch.nn.Module` objects.
            A dictionary gives its models names of your choice.
        labels: One label for each image, where `images` is a sequence.
        source: Images like those that the models were trained on, in any form that `images` takes; or
            "photos" (built in), "mini_imagenet" (downloaded) or "none".
        metrics: Names, "core" or "all", and functions of `features`, `logits` or `labels`. The first one
            that can run orders the ranking: by default k-NN with labels, and ReST without.
        samples: ReST's unlabelled draw. The default is two for each class, or 200 without labels.
        labelled_samples: The most images that the labelled metrics read; None reads them all.
        resamples: How many halves of the images are scored to see whether the winner holds.
        alpha: ReST's weight on the penultimate layer, against the classifier.
        gamma: ReST's weight on the activations, against the weights.
        seed: Fixes every draw.
        preprocess: "native" (each model's own geometry), "crop" or "squash".
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        precision: "float32", "float16", "bfloat16", or "half" for whichever of those two suits the device.
        download: False opens no connection.
        ground_truth: A table of fine-tuned accuracies to check the scores against.
        out: Where to write a result folder. Nothing is written by default.

    Raises:
        RestError: With the cause and the remedy, for any input that cannot be used.
    """
    if resamples < 0:
        raise InputError(f"resamples must be at least 0; got {resamples}.")
    chosen = resolve_metrics([metrics] if isinstance(metrics, str) or callable(metrics) else metrics)
    execution = Execution(device, precision)
    if out is not None:
        check_destination(Path(out).expanduser())
    truth = None if ground_truth is None else read_ground_truth(Path(ground_truth).expanduser())
    target = inputs.from_user(images, labels)
    source_set = _open_source(source, download)
    settings = Settings(
        source="none" if source_set is None else source_set.name,
        preprocess=preprocess,
        samples=samples,
        labelled_samples=labelled_samples,
        alpha=alpha,
        gamma=gamma,
        seed=seed,
    )
    draws = Draws(target, source_set if reads_images(chosen, settings, "source") else None)
    specs = parse_models(_model_entries(models))
    _refuse_hopeless(len(specs), chosen, draws)

    log.info("%s.", describe_downloads(specs, download=download))
    located, failures = locate_all(specs, download=download)
    cell = measure_cell(located, draws, chosen, settings, execution, resamples=resamples)
    cell.failures = failures | cell.failures
    _refuse_empty(cell)

    experiment = {"tables": [] if truth is None else ["agreement"], "figures": [], "references": []}
    options = asdict(settings) | {"resamples": resamples, "device": device, "precision": precision}
    ledger = Ledger(options, {"name": "", "title": "", **experiment}, chosen, [target.name])
    ledger.add_hub(_HUB, specs)
    ledger.extend("variants", [settings.variant])
    if truth is not None:
        ledger.add_ground_truth(_HUB, truth)
    ledger.add_cell(_HUB, target.name, cell)
    ledger.manifest["verdict"] = judge(cell)
    ledger.manifest["images"] = {
        role: [one.name for one in drawn.images] for role, drawn in cell.samples.items()
    }
    ranking = Ranking(ledger.results())
    if out is not None:
        ranking.save(out)
    return ranking


def _model_entries(models: Any) -> list[Any]:
    if isinstance(models, Mapping):
        return [
            {"name": name, **(model if isinstance(model, Mapping) else {"model": model})}
            for name, model in models.items()
        ]
    # A torch.nn.Sequential is one model, though it can be iterated.
    single = isinstance(models, str | os.PathLike) or callable(models)
    return [models] if single else list(models)


def _open_source(source: Any, download: bool) -> inputs.ImageSet | None:
    if source is None or (isinstance(source, str) and source == "none"):
        return None
    if isinstance(source, str) and source in _BUILT_IN_SOURCES:
        return inputs.open_set(inputs.DataSpec(**read_preset("source", source)), download=download)
    return inputs.from_user(source)


def _refuse_hopeless(models: int, metrics: Sequence[Metric], draws: Draws) -> None:
    usable = [metric.name for metric in metrics if not draws.why_not(metric)]
    if not usable:
        raise InputError(f"{metrics[0].label} cannot run: {draws.why_not(metrics[0])}.")
    if models == 0 or (models == 1 and usable == ["rest"]):
        raise InputError(
            f"ReST scores models relative to each other, so it needs at least two; got {models}."
        )


def _refuse_empty(cell: Cell) -> None:
    if cell.scores:
        return
    if cell.failures:
        first, *others = cell.failures.values()
        more = f" ({len(others)} more model(s) failed too.)" if others else ""
        raise UnavailableError(f"Too few models are left to rank. {first}{more}")
    raise InputError(
        f"No metric could run. {'; '.join(f'{name}: {why}' for name, why in cell.refusals.items())}"
    )
