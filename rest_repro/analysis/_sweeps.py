"""A metric under the settings of a sweep.

The `variant` column holds those settings as `key=value`, in a result folder and in a user's file of scores.
Only this module reads that format.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rest_repro._ties import places
from rest_repro.analysis._agreement import Record
from rest_repro.analysis._methods import Agreement, MetricMethod

_SETTING = re.compile(r"\+*([^\s=,]+) ?= ?([^\s,]+),?")


@dataclass(frozen=True, eq=False)
class SweptMethod(MetricMethod):
    """The best of its `candidates` by mean tau, under the part of their variant that they share."""

    candidates: Sequence[MetricMethod]

    @property
    def settings(self) -> pd.DataFrame:
        """A row for each candidate, and a column for each key that varies."""
        return _settings(self.candidates)

    @property
    def taus(self) -> pd.DataFrame:
        """A row for each candidate, and a column for each target."""
        return pd.DataFrame(_taus(self.candidates), columns=self.targets)

    @property
    def best(self) -> int:
        return _best(self.taus)

    def values(self, key: str) -> list[str]:
        """Those that the sweep gave a key. Numbers rise, and others keep their order."""
        return list(_rising(self.settings, [key])[key].unique())

    def along(self, keys: list[str]) -> tuple[pd.DataFrame, dict[str, str]]:
        """The settings that differ from the best only in `keys`, by rising value, and what they hold."""
        settings = self.settings
        held = settings.loc[self.best].drop(keys)
        line = settings[(settings[held.index] == held).all(axis="columns")]
        return _rising(line, keys)[keys].drop_duplicates(), held.to_dict()

    def tuning(self) -> Iterator[Record]:
        """Agreement under the best setting in sample, and with each target held out of the choice."""
        taus = self.taus
        chosen = self.candidates[self.best]
        best = {"weights": "in_sample", "target": "", "setting": chosen.variant}
        yield best | chosen.agreement().with_intervals()
        if len(self.targets) > 1:
            folds = {target: self.candidates[_best(taus.drop(columns=target))] for target in self.targets}
            held_out = {target: method.agreement_on(target) for target, method in folds.items()}
            for target, agreement in {"": _joined(list(held_out.values())), **held_out}.items():
                setting = folds[target].variant if target else ""
                yield {
                    "weights": "held_out",
                    "target": target,
                    "setting": setting,
                } | agreement.with_intervals()


def is_shared_by(variant: str, job_variant: str) -> bool:
    """Whether a row's variant has some of a job's settings, and no others."""
    return set(variant.split()) < set(job_variant.split())


def settings_in(variant: str) -> dict[str, str]:
    return dict(_SETTING.findall(variant))


def unswept(variant: str, keys: Collection[str] | None = None) -> str:
    """The variant without its settings, or without those of `keys`."""
    kept = _SETTING.sub(lambda found: "" if keys is None or found[1] in keys else found[0], variant)
    return " ".join(kept.split())


def as_sweep(methods: Sequence[MetricMethod]) -> SweptMethod | None:
    """A sweep over the settings with the widest coverage, as only those compare. None without two."""
    widest = max(methods, key=lambda method: method.covers.sum())
    alike = {
        method.variant: method
        for method in methods
        if _SETTING.search(method.variant)
        and method.accuracy.index.equals(widest.accuracy.index)
        and (len(method.scores), method.covers.tobytes()) == (len(widest.scores), widest.covers.tobytes())
    }
    return _swept(list(alike.values()), unswept(widest.variant))


def weight_sweeps(methods: Sequence[MetricMethod]) -> list[MetricMethod]:
    """ReST's variants, with one sweep in place of those that differ only in alpha and gamma."""
    groups: dict[tuple[str, str, str], dict[str, MetricMethod]] = {}
    for method in methods:
        for variant in (method.variant, *method.same_in):
            key = method.hub, method.origin, unswept(variant, ("alpha", "gamma"))
            groups.setdefault(key, {})[variant] = method
    found: dict[tuple[MetricMethod, ...], MetricMethod] = {}
    for (_, _, shared), jobs in groups.items():
        # A replay covers more targets at gamma 0, and means over different targets do not compare.
        first, *others = members = tuple(jobs.values())
        common = [name for name in first.targets if all(name in other.targets for other in others)]
        candidates = [_on_targets(job, variant, common) for variant, job in jobs.items() if common]
        if sweep := _swept(candidates, shared):
            found.setdefault(members, sweep)
        else:
            found |= {(method,): method for method in members}
    return list(found.values())


def _on_targets(method: MetricMethod, variant: str, targets: list[str]) -> MetricMethod:
    return replace(
        method,
        variant=variant,
        scores=method.scores[:, method.accuracy.index.get_indexer(targets)],
        accuracy=method.accuracy.loc[targets],
        rows=method.rows[method.rows["target"].isin(targets)],
    )


def _swept(candidates: Sequence[MetricMethod], shared: str) -> SweptMethod | None:
    if _settings(candidates).empty:
        return None
    best = candidates[_best(pd.DataFrame(_taus(candidates)))]
    return SweptMethod(
        best.metric, shared, best.origin, best.scores, best.accuracy, best.hub, best.rows, candidates
    )


def _settings(candidates: Sequence[MetricMethod]) -> pd.DataFrame:
    table = pd.DataFrame([settings_in(method.variant) for method in candidates]).fillna("")
    return table.loc[:, table.nunique() > 1]


def _rising(settings: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return settings.sort_values(keys, key=lambda text: pd.to_numeric(text, errors="coerce"), kind="stable")


def _taus(candidates: Sequence[MetricMethod]) -> list[np.ndarray]:
    return [method.agreement().tau.mean(axis=0) for method in candidates]


def _best(taus: pd.DataFrame) -> int:
    """The first of those that tie."""
    return int(places(taus.mean(axis="columns"), least_size=1).argmin())


def _joined(by_target: Sequence[Agreement]) -> Agreement:
    # Under some settings no seed moves the scores, and those have one row.
    taus = np.hstack(np.broadcast_arrays(*(one.tau for one in by_target)))
    regrets = np.hstack(np.broadcast_arrays(*(one.regret for one in by_target)))
    return Agreement(taus, regrets, sum(one.ties for one in by_target))
