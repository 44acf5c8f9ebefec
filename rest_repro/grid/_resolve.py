"""Check Hydra's configuration, and resolve it into a study."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

from rest_repro import inputs, models, published, report, train
from rest_repro._errors import InputError, unknown_name
from rest_repro._option import whole_number
from rest_repro._options import LARGEST_SIZE, EmbedOptions
from rest_repro._presets import read_preset
from rest_repro._progress import log
from rest_repro._records import Settings
from rest_repro.features import Execution, holds_embeddings
from rest_repro.grid._config import Config, HubConfig, VariantConfig
from rest_repro.grid._from_saved import SavedStudy
from rest_repro.grid._members import warn_of_members, with_members
from rest_repro.grid._study import Hub, Study
from rest_repro.grid._truth import saved_truth, truth_of_file
from rest_repro.metrics import resolve_metrics
from rest_repro.scoring import check_hub_size

# A choice of one of these groups sets these values.
_GROUP_KEYS = {"weighting": ("alpha", "gamma"), "sampling": ("k",), "k": ("samples",), "samples": ("k",)}
_VARIANT_KEYS = ("k", "samples", "labelled_per_class", "alpha", "gamma")


def resolve(config: Config, given: Collection[str] = (), swept_paths: Sequence[str] = ()) -> Study:
    """`given` names the keys set on the command line, which win over an experiment's variants."""
    _check_shards(config)
    _check_size(config.hub.size)
    for kind, known in (
        ("table", report.TABLES),
        ("figure", report.FIGURES),
        ("reference", published.REFERENCES),
    ):
        for name in getattr(config.experiment, f"{kind}s"):
            if name not in known:
                raise unknown_name(kind, name, known)
    if config.second_ground_truth:
        raise InputError("second_ground_truth judges a file of scores, so it needs scores=FILE.")
    train.check(config.truth)
    config = replace(config, truth=_truth(config, given))
    if config.truth.method == "finetune" and config.precision == "float16":
        raise InputError("Fine-tuning in float16 would need loss scaling. Use precision=bfloat16.")
    has_other_work = config.truth.method != "none" or config.save_embeddings
    metrics = (
        ()
        if has_other_work and not config.metrics.names
        else resolve_metrics(config.metrics.names, config.params)
    )
    saved = SavedStudy(config, given) if config.embeddings else None
    if "hub.models" in given and not config.hub.each:
        warn_of_members(config.hub)
        config = replace(config, hub=_own_hub(config.hub, given))
    asked = _side_by_side(config.hub)
    if saved:
        execution, targets, source = Execution(precision=saved.precision), saved.targets, None
        hubs = [_saved_hub(saved, hub, given) for hub in saved.hubs(asked)]
    else:
        execution = Execution(**config.only(EmbedOptions), keep_features=config.keep_features)
        targets, source = _named_apart(_targets(config), config, swept_paths), _source(config.source, given)
        name = source.name if source else "none"
        hubs = [_hub(hub, _every_setting(config, hub, name, given)) for hub in asked]
    hubs = with_members(hubs, config.hub.only)
    for hub in hubs:
        check_hub_size(len(hub.members), metrics)
    names = [target.name for target in targets]
    truth = None if config.ground_truth is None else published.read_ground_truth(config.ground_truth, names)
    folders, earlier = saved.folders(hubs) if saved else None, None
    if truth is not None:
        earlier = truth_of_file(config.ground_truth)
    elif folders and not ("truth" in given and config.truth.method == "none"):
        earlier = saved_truth(hubs, folders, config.truth)
    return Study(
        hubs,
        targets,
        source,
        execution,
        metrics,
        options={key: value for key, value in asdict(config).items() if key not in ("experiment", "out")},
        repeats=whole_number("repeats", config.repeats, 1),
        resamples=None if config.resamples is None else whole_number("resamples", config.resamples, 0),
        measure=config.measure,
        ground_truth=truth,
        truth=train.TruthConfig() if saved else config.truth,
        earlier_truth=earlier,
        experiment=config.experiment,
        save_to=config.save_embeddings,
        saved=folders,
    )


def as_it_runs(config: Config, given: Collection[str]) -> Config:
    """With what the command line overrules in an overlay or a hub, beyond Hydra's own merge."""
    is_own = "hub.models" in given and not config.hub.each
    return replace(
        config,
        hub=_own_hub(config.hub, given) if is_own else config.hub,
        truth=_truth(config, given),
        variants=config.variants and _variants(config, given),
    )


def _truth(config: Config, given: Collection[str]) -> train.TruthConfig:
    if config.ground_truth is None or config.truth.method == "none":
        return config.truth
    if "truth" in given:
        raise InputError("Give ground_truth=FILE, or truth=METHOD to make one, but not both.")
    return train.TruthConfig()


def _check_shards(config: Config) -> None:
    whole_number("shards", config.shards, 1)
    if config.shard is not None and not 0 <= config.shard < config.shards:
        raise InputError(
            f"shard must lie in 0..{config.shards - 1}, since shards={config.shards}; got {config.shard}."
        )


def _check_size(size: int | None) -> None:
    if size is not None and not 1 <= size <= LARGEST_SIZE:
        raise InputError(f"hub.size must be a number of pixels, from 1 to {LARGEST_SIZE}; got {size}.")


def _targets(config: Config) -> tuple[inputs.DataSpec, ...]:
    if config.target.path and holds_embeddings(Path(config.target.path).expanduser()):
        raise InputError(
            f"{config.target.path} holds saved embeddings. Give it as embeddings=DIR, or to rest-rank."
        )
    targets = inputs.expand(config.target)
    if config.target.kind == "folders" and config.source.path:
        # The source may lie among the targets' folders.
        source = Path(config.source.path).expanduser().resolve()
        targets = [one for one in targets if Path(str(one.path)).expanduser().resolve() != source] or targets
    return tuple(targets)


def _named_apart(
    targets: Sequence[inputs.DataSpec], config: Config, swept_paths: Sequence[str]
) -> list[inputs.DataSpec]:
    """A folder that has the name of another in the sweep takes as much of its path as tells them apart."""
    swept = [
        one
        for path in swept_paths
        for one in _targets(replace(config, target=replace(config.target, path=path)))
    ]
    named = []
    for target in targets:
        parts = _path_parts(target)
        rivals = {_path_parts(one) for one in swept if one.name == target.name and one.kind == "folder"} - {
            parts
        }
        if rivals:
            depth = next(
                depth for depth in count(1) if all(rival[-depth:] != parts[-depth:] for rival in rivals)
            )
            target = replace(target, name="/".join(parts[-depth:]))
        named.append(target)
    return named


def _path_parts(target: inputs.DataSpec) -> tuple[str, ...]:
    return Path(target.path or "").expanduser().resolve().parts


def _own_hub(hub: HubConfig, given: Collection[str]) -> HubConfig:
    """The models named and no others, which must not pass for the chosen hub in a table."""
    hub = hub if "hub.include" in given else replace(hub, include=[])
    return hub if "hub.name" in given else replace(hub, name="custom", note=None)


def _source(spec: inputs.DataSpec, given: Collection[str]) -> inputs.DataSpec | None:
    if spec.kind == "photos" and spec.path and "source" in given:
        # A sweep over source=folder,photos hands the folder's path to every job.
        log.info("source=photos is built in, so source.path is not read.")
        spec = replace(spec, path=None)
    if spec.kind == "none":
        return None
    first, *others = inputs.expand(spec)
    if others:
        raise InputError("The source must be one set of images, not a group.")
    # ReST reads no labels, so a table that leaves them unclear is no reason to refuse the images.
    return replace(first, task="none") if first.kind == "folder" else first


def _side_by_side(hub: HubConfig) -> list[HubConfig]:
    if not hub.each:
        return [hub]
    # The hubs may give one name to different weights, so one folder of files cannot serve them all.
    if hub.models or hub.path:
        raise InputError(
            f"Hub {hub.name} runs {' and '.join(hub.each)} side by side, so it takes neither hub.models nor "
            f"hub.path. Choose one hub, as in hub={hub.each[0]}."
        )
    keys = "size", "preprocess", "shift", "samples", "order"
    inherited = {key: value for key in keys if (value := getattr(hub, key))}
    return [HubConfig(**read_preset("hub", name) | inherited) for name in hub.each]


def _hub(config: HubConfig, variants: Sequence[Settings]) -> Hub:
    folder = Path(config.path).expanduser() if config.path else None
    specs = models.parse_models(models.hub_entries(asdict(config)), folder=folder)
    specs = tuple(replace(spec, size=spec.size or config.size) for spec in specs)
    # `with_members` sets `only`, once the names in it are matched.
    return Hub(replace(config, only=[]), variants, {spec.name: spec.label for spec in specs}, specs)


def _saved_hub(saved: SavedStudy, hub: HubConfig, given: Collection[str]) -> Hub:
    config, source = saved.inherited(hub)
    return saved.hub(hub, _every_setting(config, hub, source, given))


def _every_setting(config: Config, hub: HubConfig, source: str, given: Collection[str]) -> list[Settings]:
    return [_settings(config, hub, variant, source) for variant in _variants(config, given)]


def _variants(config: Config, given: Collection[str]) -> list[VariantConfig]:
    fixed = {*given, *(key for group in given for key in _GROUP_KEYS.get(group, ()))}
    variants: list[VariantConfig] = []
    for variant in config.variants:
        values = {key: value for key in _VARIANT_KEYS if (value := getattr(variant, key)) is not None}
        kept = {key: value for key, value in values.items() if key not in fixed}
        outdated = fixed.intersection(values if variant.named_for is None else variant.named_for)
        label = "" if outdated else variant.label
        resolved = VariantConfig(label or " ".join(f"{key}={value:g}" for key, value in kept.items()), **kept)
        if resolved not in variants:
            variants.append(resolved)
    return variants or [VariantConfig()]


def _settings(config: Config, hub: HubConfig, variant: VariantConfig, source: str) -> Settings:
    # The narrowest place that says how many images to sample decides it.
    sizes = ((variant.k, variant.samples), (config.k, config.samples), (None, hub.samples))
    k, samples = next((size for size in sizes if size != (None, None)), (None, None))
    settings = Settings(
        variant=variant.label,
        source=source,
        preprocess=config.preprocess or hub.preprocess or Settings.preprocess,
        k=Settings.k if k is None else k,
        samples=samples,
        labelled_samples=config.labelled_samples,
        labelled_per_class=variant.labelled_per_class or config.labelled_per_class,
        alpha=config.alpha if variant.alpha is None else variant.alpha,
        gamma=config.gamma if variant.gamma is None else variant.gamma,
        shift=config.shift or hub.shift or Settings.shift,
        order=config.order or hub.order or Settings.order,
        logarithm=config.logarithm,
        seed=config.seed,
    )
    # With k = 0 the score is that of gamma = 0, and the tables should say so.
    return replace(settings, gamma=0.0) if settings.zero_shot else settings
