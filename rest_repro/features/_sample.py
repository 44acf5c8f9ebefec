"""The sample stage: choose the images that the metrics read. They are hashed here, and decoded later."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from rest_repro._errors import FatalError, InputError, RestError
from rest_repro._records import DEFAULT_SAMPLES, Settings
from rest_repro.features._samples import PAIR, ROLES, Samples, Selection, set_of
from rest_repro.inputs import Annotations, ImageSet, Sampler


def sample(
    target: Sampler,
    source: Sampler | None,
    settings: Settings,
    roles: Collection[str] = ROLES,
    *,
    every_image: bool = False,
    first_seed: int | None = None,
) -> Samples:
    """The seeded samples of these roles. A source that cannot be read costs only ReST's pair.

    Args:
        target: Remembers which files it has hashed and which are unreadable, so keep it between calls.
        source: Likewise, or None for ReST's variant without a source.
        every_image: Whether the rest of the target is to be embedded too.
        first_seed: The first of several seeds that repeat these settings.
    """
    known = target.image_set.annotations
    samplers = {"target": target} if source is None else {"target": target, "source": source}
    data_seed = data_seed_of(settings, known, first_seed) if "data" in roles else settings.seed
    size = settings.sample_size(known.class_count)
    chosen: dict[str, ImageSet] = {}
    unavailable = _source_failure(source, size, settings) if "source" in roles else {}
    if "target" in roles and not unavailable:
        # Stable rank grows with the number of rows, so both sides get as many as the smaller has.
        for sampler in samplers.values():
            size = len(_random(sampler, size, settings.seed, settings.order))
        chosen = {
            side: _random(sampler, size, settings.seed, settings.order) for side, sampler in samplers.items()
        }
    if "data" in roles:
        chosen["data"] = _data_sample(target, settings, data_seed)
    if "unlabelled" in roles and (unlabelled := _without_labels(target, settings)):
        chosen["unlabelled"] = unlabelled

    of_target = [images for role, images in chosen.items() if set_of(role) == "target"]
    if every_image:
        of_target.append(_random(target, len(target.image_set), settings.seed))
    sets = {"target": target.union(of_target)}
    if source is not None and "source" in chosen:
        sets["source"] = source.union([chosen["source"]])
    rows = {role: sets[set_of(role)].rows_of(images.names) for role, images in chosen.items()}
    again = partial(sample, target, source, settings, roles, every_image=every_image, first_seed=first_seed)
    return Samples(
        settings, sets, rows, data_seed, unavailable, without=partial(_without, samplers, sets, again)
    )


def sample_jointly(target: Sampler, source: Sampler | None, every: Sequence[Settings]) -> Samples:
    """All that any metric could read under several variants and seeds, each with its own selection."""
    each = [sample(target, source, settings, first_seed=every[0].seed) for settings in every]
    if failed := next((one for one in each if one.unavailable), None):
        targets_alone = sample_jointly(target, None, [replace(one, source="none") for one in every])
        return replace(targets_alone, unavailable=failed.unavailable)
    samplers = {"target": target} if source is None else {"target": target, "source": source}
    sets = {side: sampler.union(one.sets[side] for one in each) for side, sampler in samplers.items()}
    selections = [Selection(one.settings, rows_in(sets, one), one.data_seed) for one in each]
    again = partial(sample_jointly, target, source, every)
    return replace(
        each[0],
        sets=sets,
        rows=selections[0].rows,
        selections=selections,
        without=partial(_without, samplers, sets, again),
    )


def rows_in(sets: Mapping[str, ImageSet], samples: Samples) -> dict[str, list[int]]:
    """By role: where the images of `samples` stand in other sets that hold them too."""
    return {
        role: sets[set_of(role)].rows_of(image.name for image in samples.images_of(role))
        for role in samples.rows
    }


def data_seed_of(settings: Settings, known: Annotations, first_seed: int | None) -> int:
    """Repeats vary the sample. A whole split is no sample, so its repeats share the first one's work."""
    whole = known.can_be_learnt and not (settings.labelled_samples or settings.labelled_per_class)
    return first_seed if whole and first_seed is not None else settings.seed


def _without(
    samplers: Mapping[str, Sampler],
    sets: Mapping[str, ImageSet],
    sample_again: Callable[[], Samples],
    reasons: Mapping[str, str],
) -> Samples:
    for side, chosen in sets.items():
        for image in chosen.images:
            if image.digest in reasons:
                samplers[side].reject(image, reasons[image.digest])
    return sample_again()


def _source_failure(source: Sampler | None, size: int, settings: Settings) -> dict[str, str]:
    """A remote source fetches its rows when they are sampled, so only that shows that it can be had."""
    try:
        if source is not None:
            source.random(size, settings.seed, settings.order)
    except FatalError:
        raise
    except RestError as error:
        return dict.fromkeys(PAIR, str(error))
    return {}


def _data_sample(target: Sampler, settings: Settings, seed: int) -> ImageSet:
    known = target.image_set.annotations
    if not known.can_be_learnt:
        return _random(target, settings.sample_size(known.class_count), seed)
    total, per_class = settings.labelled_samples, settings.labelled_per_class
    return _enough(target, target.stratified(seed, total=total, per_class=per_class))


def _without_labels(target: Sampler, settings: Settings) -> ImageSet | None:
    """Of a partly labelled set: those among a random sample."""
    known = target.image_set.annotations
    if not known.can_be_learnt or len(known.labelled_rows()) == len(target.image_set):
        return None
    images = target.random(settings.samples or DEFAULT_SAMPLES, settings.seed)
    labelled = set(images.annotations.labelled_rows())
    return images.take([row for row in range(len(images)) if row not in labelled])


def _random(sampler: Sampler, size: int, seed: int, order: str = "hashed") -> ImageSet:
    return _enough(sampler, sampler.random(size, seed, order))


def _enough(sampler: Sampler, images: ImageSet) -> ImageSet:
    if len(images) >= 2:
        return images
    causes = [f"{name}: {reason}" for name, reason in list(sampler.skipped.items())[:1]]
    raise InputError(
        f"'{images.name}' has {len(images)} readable image(s), and a score needs at least two. "
        f"{' '.join(causes)}".strip()
    )
