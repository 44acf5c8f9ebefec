"""`embeddings=DIR`: find the hubs and targets that the configuration asks for among saved embeddings.

What the command leaves unsaid is taken from the folder, and what it says must agree with the folder.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from rest_repro import inputs
from rest_repro._errors import InputError, UnavailableError, unknown_name
from rest_repro._folders import MANIFEST
from rest_repro._progress import log
from rest_repro._records import Settings
from rest_repro.features import Embedded, holds_embeddings, read_saved
from rest_repro.inputs import DataSpec, some
from rest_repro.run._config import Config, HubConfig
from rest_repro.run._saving import OPTIONS, Recipe, as_saved
from rest_repro.run._study import Hub, Study

# Those of conf/config.yaml. Any other was chosen, if only by an overlay.
_DEFAULT_CHOICES = {"hub": "small", "target": "digits", "source": "photos"}
_OWN_IMAGES = ("folder", "folders")


@dataclass(frozen=True)
class _Cell:
    """One hub on one target."""

    folder: Path
    recipe: Recipe
    embedded: Embedded  # its models and settings, without the rows


class SavedStudy:
    def __init__(self, config: Config, given: Collection[str]) -> None:
        """`given` names the keys set on the command line."""
        self._config, self._given = config, given
        _check_keys(config)
        self._root = root = Path(str(config.embeddings)).expanduser()
        below = (path.parent for path in sorted(root.glob(f"[!.]*/[!.]*/{MANIFEST}")))
        folders = [root] if holds_embeddings(root) else [one for one in below if holds_embeddings(one)]
        if not folders:
            raise InputError(
                f"{root} holds no embeddings. Name the folder that save_embeddings=DIR or "
                "rest-rank --save-embeddings wrote."
            )
        cells = [_cell(folder) for folder in folders]
        self.targets = self._chosen_targets([cell.recipe.target for cell in cells])
        self._cells = [cell for cell in cells if _among(cell.recipe.target, self.targets)]
        if not self._cells:
            held = dict.fromkeys(_described(cell.recipe.target) for cell in cells)
            raise InputError(
                f"{root} holds embeddings of {some(held)}, not of {some(map(_described, self.targets))}. "
                "Choose one of those, or leave out target and +experiment to score them all."
            )

    def hubs(self, asked: Sequence[HubConfig]) -> list[HubConfig]:
        """The saved hubs that stand for those of the configuration."""
        held = {cell.recipe.hub.name: cell.recipe.hub for cell in self._cells}
        if not self._is_chosen("hub"):
            return list(held.values())
        if "hub.models" in self._given:
            (own,) = asked
            name = next(
                (name for name in (own.name, self._config.hub.name) if name in held), next(iter(held))
            )
            self._cells = [cell for cell in self._cells if cell.recipe.hub.name == name]
            return [replace(held[name], name=own.name, note=own.note, models=as_saved(own).models)]
        found = [hub for hub in asked if hub.name in held]
        if lacking := [hub.name for hub in asked if hub not in found]:
            cause = f"{self._root} holds no embeddings of hub {some(lacking)}, only of {some(held)}."
            if not found or self._config.strict:
                raise InputError(f"{cause} Choose hub, or hub.models, as the command that saved them did.")
            log.warning("%s The tables leave it out.", cause)
        for hub in found:
            if as_saved(hub).models != held[hub.name].models:
                raise InputError(
                    f"Hub {hub.name} had other models when {self._root} was saved. Leave out hub and "
                    "+experiment to score those, or save the embeddings again."
                )
        return found

    def inherited(self, hub: HubConfig) -> tuple[Config, str]:
        """The configuration with the saved values of the options that it does not set; the source's name."""
        config, recipe = self._config, self._cells_of(hub)[0].recipe
        unset = {key for key in OPTIONS if not getattr(config, key) and key not in self._given}
        if not {"k", "samples"} <= unset:  # either says how many images to draw
            unset -= {"k", "samples"}
        config = replace(config, **{key: recipe.options[key] for key in unset})
        return config, self._source_name(recipe.source)

    def hub(self, config: HubConfig, variants: Sequence[Settings]) -> Hub:
        first, *others = cells = self._cells_of(config)
        for cell in cells:
            self._check(cell, variants[0], first)
        embedded = _every_model([cell.embedded for cell in cells])
        if config.models != first.recipe.hub.models:
            embedded = _only(embedded, config.models)
        if any(cell.recipe.hub.models != first.recipe.hub.models for cell in others):
            raise InputError(f"The targets of {first.folder.parent} were embedded with different models.")
        return Hub(
            config.name,
            variants,
            embedded=embedded,
            folders={cell.recipe.target.name: cell.folder for cell in cells},
            note=config.note or "",
            has_published_accuracy=config.ground_truth,
        )

    @property
    def precision(self) -> str:
        return self._cells[0].embedded.dtype

    def _cells_of(self, hub: HubConfig) -> list[_Cell]:
        own = "hub.models" in self._given
        return [cell for cell in self._cells if own or cell.recipe.hub.name == hub.name]

    def _is_chosen(self, group: str) -> bool:
        on_command_line = any(key.partition(".")[0] == group for key in self._given)
        return on_command_line or getattr(self._config, group).name != _DEFAULT_CHOICES[group]

    def _chosen_targets(self, held: Sequence[DataSpec]) -> list[DataSpec]:
        """No path is opened, since the images are on another machine."""
        asked, distinct = self._config.target, list({one.name: one for one in held}.values())
        if not self._is_chosen("target"):
            return distinct
        if asked.kind not in _OWN_IMAGES:
            return inputs.expand(replace(asked, path=None))
        own = [one for one in distinct if one.kind == "folder"]
        if asked.kind == "folder" and asked.path:
            own = [one for one in own if _is_named(asked, one.name)]
        return own or [replace(asked, name=asked.path or asked.name, kind="folder")]

    def _source_name(self, saved: str) -> str:
        asked = self._config.source
        is_theirs = asked.kind == "folder" and (not asked.path or _is_named(asked, saved))
        if is_theirs or not self._is_chosen("source"):
            return saved
        return asked.path or asked.name if asked.kind == "folder" else asked.name

    def _check(self, cell: _Cell, settings: Settings, first: _Cell) -> None:
        """Other images can be drawn from embeddings, but no other pixels or arithmetic can be had."""
        precision = self._config.precision if "precision" in self._given else self.precision
        dtype, source = cell.embedded.dtype, cell.recipe.source
        for key, made_with, asked in (
            ("preprocess", cell.embedded.samples.settings.preprocess, settings.preprocess),
            ("precision", dtype, dtype if precision == "half" and dtype != "float32" else precision),
            ("source", source, source if settings.source == "none" else settings.source),
        ):
            if made_with != asked:
                raise InputError(
                    f"The embeddings in {cell.folder} were made with {key} '{made_with}', not '{asked}'. "
                    f"Set {key} as the command that saved them did, or save them again."
                )
        for model in cell.embedded.models:
            if (other := first.embedded.find(model.name)) and other.weights_sha256 != model.weights_sha256:
                raise InputError(
                    f"{model.name} has different weights in {cell.folder} and {first.folder}. "
                    "Save both again."
                )


def with_saved(hub: Hub, target: str) -> Hub:
    """The hub with its embeddings of this target, whose files are checked now."""
    if target not in hub.folders:
        raise UnavailableError(
            "Its embeddings were not saved. Run save_embeddings=DIR again with this target."
        )
    names = hub.model_labels
    embedded, draws, _ = read_saved(hub.folders[target], checked=names)
    models = {model.name: model for model in embedded.models}
    failures = {
        name: embedded.failures.get(name, f"{name} is not among the saved models.")
        for name in names
        if name not in models
    }
    chosen = [models[name] for name in names if name in models]
    return replace(hub, embedded=replace(embedded, models=chosen, failures=failures), draws=draws)


def describe_saved(study: Study) -> str:
    """The plan of a run from embeddings."""
    lines = [f"Plan (from saved embeddings): {study.experiment.title or 'rank the hub'}"]
    for hub in study.hubs:
        lines.append(f"  hub {hub.name}: {', '.join(hub.model_labels)}")
        lines += [f"    target {one.name}: {hub.folders.get(one.name, 'not saved')}" for one in study.targets]
    lines.append(f"  metrics: {', '.join(metric.label for metric in study.metrics)}")
    return "\n".join(lines)


def _check_keys(config: Config) -> None:
    if config.save_embeddings:
        raise InputError(
            "Give embeddings=DIR or save_embeddings=DIR, not both. To copy embeddings, copy the folder."
        )
    if config.truth.method != "none":
        raise InputError(
            f"truth={config.truth.method} needs the images, which embeddings do not hold. Give "
            "ground_truth=FILE instead: the run that trained wrote ground_truth.csv into its result folder."
        )
    if config.shards > 1 or config.shard is not None:
        raise InputError("Embeddings cannot be sharded. To share the work out, sweep target with -m.")


def _cell(folder: Path) -> _Cell:
    embedded, _, stored = read_saved(folder, checked=())
    samples = embedded.samples
    if stored is None:  # saved by rest-rank or from Python, so never one of the paper's targets
        target = DataSpec(name=samples.sets["target"].name, kind="folder")
        options = {key: getattr(samples.settings, key) for key in OPTIONS}
        recipe = Recipe(HubConfig(), target, samples.settings.source, embedded.dtype, options, [options])
    else:
        try:
            recipe = msgspec.convert(stored, Recipe)
        except msgspec.ValidationError as error:
            raise InputError(f"{folder / MANIFEST} is damaged: {error}.") from error
    return _Cell(folder, recipe, replace(embedded, samples=replace(samples, sets={}, rows={})))


def _among(saved: DataSpec, targets: Sequence[DataSpec]) -> bool:
    return any((one.name, one.kind, one.split) == (saved.name, saved.kind, saved.split) for one in targets)


def _described(target: DataSpec) -> str:
    kind = "your folder " if target.kind == "folder" else ""
    return f"{kind}{target.name}{'' if target.split == 'train' else f' (target.split={target.split})'}"


def _is_named(folder: DataSpec, name: str) -> bool:
    """A set takes the name of its folder, of its table, or of the folder above its split."""
    path = Path(str(folder.path)).expanduser().absolute()
    return name in (folder.name, path.name, path.stem, path.parent.name)


def _every_model(each: Sequence[Embedded]) -> Embedded:
    """A model that failed on one target may have worked on another."""
    models = {model.name: model for one in each for model in one.models}
    failures = {name: cause for one in each for name, cause in one.failures.items() if name not in models}
    return replace(each[0], models=list(models.values()), failures=failures)


def _only(embedded: Embedded, names: Sequence[object]) -> Embedded:
    chosen = {}
    for name in names:
        if (model := embedded.find(name)) is None:
            raise unknown_name("saved model", str(name), (model.name for model in embedded.models))
        chosen[model.name] = model
    return replace(embedded, models=list(chosen.values()), failures={})
