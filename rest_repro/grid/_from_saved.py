"""`embeddings=DIR`: find the hubs and targets that the configuration asks for among saved embeddings.

What the command leaves unsaid is taken from the folder, and what it says must agree with the folder.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rest_repro import inputs
from rest_repro._errors import InputError, UnavailableError
from rest_repro._folders import MANIFEST
from rest_repro._option import listed
from rest_repro._options import ReadOptions
from rest_repro._progress import log
from rest_repro._records import Settings
from rest_repro.features import Embeddings, Failure, Samples, first_conflict, holds_embeddings, read_saved
from rest_repro.grid._config import Config, HubConfig
from rest_repro.grid._saving import OPTIONS, SaveRecipe, as_saved, recipe_of
from rest_repro.grid._study import Hub, Study
from rest_repro.inputs import DataSpec, some

# Those of conf/config.yaml. Any other was chosen, if only by an overlay.
_DEFAULT_CHOICES = {"hub": "small", "target": "digits", "source": "photos"}
_OWN_IMAGES = ("folder", "folders")
_WITHIN_HUB = {"hub.only", "hub.size"}  # these choose no hub


@dataclass(frozen=True)
class _Folder:
    """One hub's embeddings of one target."""

    path: Path
    recipe: SaveRecipe
    embeddings: Embeddings  # its models and settings, without the rows


class SavedStudy:
    def __init__(self, config: Config, given: Collection[str]) -> None:
        """`given` names the keys set on the command line."""
        self._config, self._given = config, given
        _check_keys(config)
        self._root = root = Path(str(config.embeddings)).expanduser()
        below = (path.parent for path in sorted(root.glob(f"[!.]*/[!.]*/{MANIFEST}")))
        paths = [root] if holds_embeddings(root) else [one for one in below if holds_embeddings(one)]
        if not paths:
            raise InputError(
                f"{root} holds no embeddings. Name the folder that save_embeddings=DIR or "
                "rest-rank --save-embeddings wrote."
            )
        folders = [_folder(path) for path in paths]
        self.targets = self._chosen_targets([saved.recipe.target for saved in folders])
        self._folders = [saved for saved in folders if _among(saved.recipe.target, self.targets)]
        if not self._folders:
            held = dict.fromkeys(_described(saved.recipe.target) for saved in folders)
            raise InputError(
                f"{root} holds embeddings of {some(held)}, not of {some(map(_described, self.targets))}. "
                "Choose one of those, or leave out target and +experiment to score them all."
            )
        for saved in self._folders:
            if saved.recipe.target.kind == "folder":
                self._check_reading(saved)

    def hubs(self, asked: Sequence[HubConfig]) -> list[HubConfig]:
        """The saved hubs that stand for those of the configuration."""
        held = {saved.recipe.hub.name: saved.recipe.hub for saved in self._folders}
        if not self._is_chosen("hub"):
            return list(held.values())
        if "hub.models" in self._given:
            (own,) = asked
            name = next(
                (name for name in (own.name, self._config.hub.name) if name in held), next(iter(held))
            )
            self._folders = [saved for saved in self._folders if saved.recipe.hub.name == name]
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
        config, recipe = self._config, self._folders_of(hub)[0].recipe
        unset = {key for key in OPTIONS if not getattr(config, key) and key not in self._given}
        if not {"k", "samples"} <= unset:  # either says how many images to sample
            unset -= {"k", "samples"}
        saved = recipe.options | {"order": recipe.variants[0]["order"]}  # a hub's may have changed since
        config = replace(config, **{key: saved[key] for key in unset})
        return config, self._source_name(recipe.source)

    def hub(self, config: HubConfig, variants: Sequence[Settings]) -> Hub:
        first, *others = folders = self._folders_of(config)
        for saved in folders:
            self._check(saved, variants[0], first)
        embeddings = _every_model([saved.embeddings for saved in folders])
        if config.models != first.recipe.hub.models:
            embeddings = embeddings.only(config.models)
        if any(saved.recipe.hub.models != first.recipe.hub.models for saved in others):
            raise InputError(f"The targets of {first.path.parent} were embedded with different models.")
        if first.recipe.members and config.models == first.recipe.hub.models:
            return Hub(replace(config, only=first.recipe.hub.only), variants, first.recipe.members)
        return Hub(replace(config, only=[]), variants, embeddings.model_labels)

    def folders(self, hubs: Sequence[Hub]) -> dict[tuple[str, str], Path]:
        """By hub and target."""
        return {
            (hub.name, saved.recipe.target.name): saved.path
            for hub in hubs
            for saved in self._folders_of(hub.config)
        }

    @property
    def precision(self) -> str:
        return self._folders[0].embeddings.dtype

    def _folders_of(self, hub: HubConfig) -> list[_Folder]:
        own = "hub.models" in self._given
        return [saved for saved in self._folders if own or saved.recipe.hub.name == hub.name]

    def _is_chosen(self, group: str) -> bool:
        on_command_line = any(key.partition(".")[0] == group for key in set(self._given) - _WITHIN_HUB)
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

    def _check_reading(self, saved: _Folder) -> None:
        """The images, labels, groups and splits were read when the embeddings were saved."""
        held = saved.recipe.target.reading
        for key, value in self._config.target.reading.only(ReadOptions).items():
            asked, recorded = ([str(one) for one in listed(side)] for side in (value, getattr(held, key)))
            if f"target.{key}" in self._given and asked != recorded:
                record = f"target.{key}={some(recorded)}" if recorded else f"no target.{key}"
                raise InputError(
                    f"{saved.path} records {record}, and embeddings keep the reading that they were saved "
                    f"with. Leave out target.{key}, or save them again with it."
                )

    def _check(self, saved: _Folder, settings: Settings, first: _Folder) -> None:
        """Other images can be sampled from embeddings, but no other pixels or arithmetic can be had."""
        precision = self._config.precision if "precision" in self._given else self.precision
        asked = {"preprocess": settings.preprocess, "precision": precision, "source": settings.source}
        if conflict := first_conflict(saved.embeddings, **asked):
            key, made_with = conflict
            raise InputError(
                f"The embeddings in {saved.path} were made with {key} '{made_with}', not '{asked[key]}'. "
                f"Set {key} as the command that saved them did, or save them again."
            )
        self._check_size(saved, first)
        for model in saved.embeddings.entries:
            if (other := first.embeddings.find(model.name)) and other.card.sha256 != model.card.sha256:
                raise InputError(
                    f"{model.name} has different weights in {saved.path} and {first.path}. Save both again."
                )

    def _check_size(self, saved: _Folder, first: _Folder) -> None:
        asked, held = self._config.hub.size, saved.recipe.hub.size
        if (asked or "hub.size" in self._given) and asked != held:
            raise InputError(
                f"The embeddings in {saved.path} were made with hub.size={held or 'null'}, not "
                f"{asked or 'null'}. Leave out hub.size, or save them again with it."
            )
        if held != first.recipe.hub.size:
            raise InputError(f"{saved.path} and {first.path} differ in hub.size. Save both with the same.")


def open_saved(folder: Path | None, hub: Hub) -> Embeddings:
    """The hub's embeddings of one target, whose files are checked now."""
    if folder is None:
        raise UnavailableError(
            "Its embeddings were not saved. Run save_embeddings=DIR again with this target."
        )
    saved = read_saved(folder, checked=hub.model_labels)[0]
    failures = {
        name: saved.failures.get(name, Failure(f"{name} is not among the saved models."))
        for name in hub.model_labels
        if name not in saved.models
    }
    return replace(saved.only(name for name in hub.model_labels if name not in failures), failures=failures)


def describe_saved(study: Study) -> str:
    """The plan of a run from embeddings."""
    lines = [f"Plan (from saved embeddings): {study.experiment.title or 'rank the hub'}"]
    for hub in study.hubs:
        lines.append(f"  hub {hub.name}: {', '.join(hub.model_labels)}")
        for target in study.targets:
            folder = (study.saved or {}).get((hub.name, target.name), "not saved")
            lines.append(f"    target {target.name}: {folder}")
    lines.append(f"  metrics: {', '.join(metric.label for metric in study.metrics)}")
    return "\n".join(lines)


def _check_keys(config: Config) -> None:
    if config.save_embeddings:
        raise InputError(
            "Give embeddings=DIR or save_embeddings=DIR, not both. To copy embeddings, copy the folder."
        )
    if config.shards > 1 or config.shard is not None:
        raise InputError("Embeddings cannot be sharded. To share the work out, sweep target with -m.")


def _folder(path: Path) -> _Folder:
    embeddings, stored = read_saved(path, checked=())
    samples = embeddings.samples
    if stored is None:  # saved by rest-rank or from Python, so never one of the paper's targets
        target = DataSpec(name=samples.sets["target"].name, kind="folder")
        options = {key: getattr(samples.settings, key) for key in OPTIONS}
        recipe = SaveRecipe(
            HubConfig(), target, samples.settings.source, embeddings.dtype, options, [options]
        )
    else:
        recipe = recipe_of(stored, path)
    # One that was saved while its source could not be had still stands for that source.
    settings = replace(samples.settings, source=recipe.source)
    return _Folder(path, recipe, replace(embeddings, samples=Samples(settings, {}, {}, settings.seed)))


def _among(saved: DataSpec, targets: Sequence[DataSpec]) -> bool:
    return any((one.name, one.kind, one.split) == (saved.name, saved.kind, saved.split) for one in targets)


def _described(target: DataSpec) -> str:
    kind = "your folder " if target.kind == "folder" else ""
    return f"{kind}{target.name}{'' if target.split == 'train' else f' (target.split={target.split})'}"


def _is_named(folder: DataSpec, name: str) -> bool:
    """A set takes the name of its folder, of its table, or of the folder above its split."""
    path = Path(str(folder.path)).expanduser().absolute()
    return name in (folder.name, path.name, path.stem, path.parent.name)


def _every_model(each: Sequence[Embeddings]) -> Embeddings:
    """A model that failed on one target may have worked on another."""
    models = {model.name: model for one in each for model in one.entries}
    failures = {name: cause for one in each for name, cause in one.failures.items() if name not in models}
    return replace(each[0], entries=list(models.values()), failures=failures)
