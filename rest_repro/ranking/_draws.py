"""Which images a target's metrics see. Every model gets the same ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rest_repro._errors import InputError
from rest_repro._files import digest_of
from rest_repro._records import LazyImage, Metric, Sample, Settings
from rest_repro.inputs import ImageSet, Sampler

_BASELINE_NEEDS = {"features", "logits", "labels"}
_PAPERS_SMALLEST_DRAW = 20


def roles_of(metric: Metric, settings: Settings) -> tuple[str, ...]:
    """The fields of `Evidence` whose images this metric reads."""
    pair = ("target", "source") if "source" in metric.needs and not settings.zero_shot else ()
    return (*pair, "data") if metric.needs & _BASELINE_NEEDS else pair


def reads_images(metrics: Sequence[Metric], settings: Settings, role: str | None = None) -> bool:
    roles = {one for metric in metrics for one in roles_of(metric, settings)}
    return role in roles if role else bool(roles)


def fingerprint(sample: Sample) -> str:
    return digest_of([picture.digest for picture in sample.images], sample.labels)


@dataclass(frozen=True)
class _Pool:
    images: ImageSet
    sampler: Sampler


class Draws:
    """The seeded draws from one target and the source, with unreadable images replaced as they are found."""

    def __init__(
        self, target: ImageSet | None, source: ImageSet | None, first_seed: int | None = None
    ) -> None:
        self._first_seed = first_seed
        sets = {"target": target, "source": source}
        self._pools = {role: _Pool(one, Sampler(one)) for role, one in sets.items() if one is not None}

    def why_not(self, metric: Metric) -> str:
        """The reason that a metric cannot run on this target, or "" if it can."""
        if "labels" not in metric.needs or self._labelled:
            return ""
        if self._classes is None:
            return "it needs labels: give class folders, or a CSV of paths and labels"
        return "it needs at least two classes, and the images have one"

    def for_baselines(self, settings: Settings) -> Settings:
        """Repeats vary the sample. A whole split is no sample, so its repeats share the first one's work."""
        capped = settings.labelled_samples or settings.labelled_per_class
        if self._first_seed is None or capped or not self._labelled:
            return settings
        return replace(settings, seed=self._first_seed)

    def samples(self, metrics: Sequence[Metric], settings: Settings) -> dict[str, Sample]:
        """The draws that these metrics read, by their field of `Evidence`."""
        samples: dict[str, Sample] = {}
        if reads_images(metrics, settings, "target"):
            size = settings.sample_size(self._classes)
            # Stable rank grows with the number of rows, so both sides get as many as the smaller has.
            for role in self._pools:
                size = len(self._random(role, size, settings.seed).images)
            samples = {role: self._random(role, size, settings.seed) for role in self._pools}
        if reads_images(metrics, settings, "data"):
            samples["data"] = self._baseline_draw(self.for_baselines(settings))
        return samples

    def reject(self, samples: Mapping[str, Sample], reasons: Mapping[str, str]) -> None:
        """Take the pictures with these digests out of all later draws."""
        for role, sample in samples.items():
            for picture in sample.images:
                if picture.digest in reasons:
                    self._pool_of(role).sampler.reject(picture, reasons[picture.digest])

    def notes(self, samples: Mapping[str, Sample], settings: Settings) -> list[str]:
        roles = sorted({"source" if role == "source" else "target" for role in samples}, reverse=True)
        notes = [note for role in roles for note in self._pools[role].sampler.notes()]
        if "target" in samples:
            drawn, wanted = len(samples["target"].images), settings.sample_size(self._classes)
            if drawn < wanted:
                notes.append(f"ReST used {drawn} images a side, not {wanted}: there are no more to draw.")
            elif drawn < _PAPERS_SMALLEST_DRAW:
                notes.append(
                    f"ReST read only {drawn} images a side, where the paper's main results rest on "
                    f"{_PAPERS_SMALLEST_DRAW} or more. Raise samples for a steadier score."
                )
            if "source" not in samples:
                notes.append(
                    "With no source, ReST scores the target's stable rank alone: a variant of the paper's."
                )
        return notes

    def skipped(self) -> dict[str, dict[str, str]]:
        """For each image set, the names passed over and why."""
        return {
            pool.images.name: dict(pool.sampler.skipped)
            for pool in self._pools.values()
            if pool.sampler.skipped
        }

    def descriptions(self) -> dict[str, dict]:
        return {pool.images.name: pool.images.description for pool in reversed(self._pools.values())}

    @property
    def _classes(self) -> int | None:
        return self._pools["target"].images.class_count

    @property
    def _labelled(self) -> bool:
        return (self._classes or 0) > 1

    def _pool_of(self, role: str) -> _Pool:
        return self._pools["source" if role == "source" else "target"]

    def _baseline_draw(self, settings: Settings) -> Sample:
        if not self._labelled:
            # The baselines read images even when ReST is zero-shot.
            reading = replace(settings, gamma=1, k=settings.k or 1)
            return self._random("target", reading.sample_size(None), settings.seed)
        sample = self._pools["target"].sampler.stratified(
            settings.seed, total=settings.labelled_samples, per_class=settings.labelled_per_class
        )
        return self._enough("target", sample)

    def _random(self, role: str, size: int, seed: int) -> Sample:
        return self._enough(role, self._pools[role].sampler.random(size, seed))

    def _enough(self, role: str, sample: Sample) -> Sample:
        if len(sample.images) >= 2:
            return sample
        pool = self._pools[role]
        causes = [f"{name}: {reason}" for name, reason in list(pool.sampler.skipped.items())[:1]]
        raise InputError(
            f"'{pool.images.name}' has {len(sample.images)} readable image(s), and a score needs at least "
            f"two. {' '.join(causes)}".strip()
        )


def pictures_of(samples: Mapping[str, Sample]) -> list[LazyImage]:
    return [picture for sample in samples.values() for picture in sample.images]
