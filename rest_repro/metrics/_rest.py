"""ReST: stable ranks of a model's last two weights, and how far those of its activations shift."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rest_repro._errors import InputError, unknown_name
from rest_repro._records import COMPONENT_COLUMNS, SHIFTS, Evidence, Parts, Settings
from rest_repro.metrics._checks import as_array, check_matrix
from rest_repro.metrics._hub import check_rescalable, z_scores
from rest_repro.metrics._linalg import Floats, smaller_gram

if TYPE_CHECKING:
    import pandas as pd

    Components: TypeAlias = pd.DataFrame | Mapping[str, Any]

REST_COLUMNS = (*COMPONENT_COLUMNS, "samples")
LAYERS = ("penultimate", "classifier")
ACTIVATION_WIDTHS = {"penultimate": "penultimate_width", "classifier": "weight_classifier_rows"}


def stable_rank(matrix: ArrayLike) -> float:
    """How many directions a matrix spreads over, from 1 to its rank. It is not centred.

    Paper: Anonymous authors, "ReST: Remarkably Simple Transferability Estimation", under review.
    Formula: sum(s^2) / (max(s^2) + 1e-8), for the singular values s.
    Shapes: matrix (R, S) -> a float. More axes, as in a convolution's weight, are read as (first axis, all
        the others).

    >>> round(stable_rank([[2, 0], [0, 1]]), 3)
    1.25
    """
    values = as_array(matrix, "values")
    if values.ndim > 2 and values.size:
        values = values.reshape(len(values), -1)
    product = smaller_gram(check_matrix(values, "values"))
    return float(np.trace(product) / (np.linalg.eigvalsh(product)[-1] + 1e-8))


def rest(
    components: Components, *, alpha: float = 0.51, gamma: float = 0.21, shift: str = "absolute"
) -> Floats:
    """ReST scores each model against the others, from stable ranks and without labels.

    Paper: Anonymous authors, "ReST: Remarkably Simple Transferability Estimation", under review.
    Formula: (1 - gamma) (alpha G_p + (1 - alpha) G_c) + gamma (alpha L_p + (1 - alpha) L_c). G_p and G_c are
        the stable ranks of the penultimate and the classifier weight; L_p and L_c are |target - source| for
        those of the features and the logits. Each rank is divided by its matrix's shorter side, and each of
        the four is z-scored across the models, with the population standard deviation. `shift="signed"` drops
        the absolute value, as the authors' code does.
    Shapes: components, a DataFrame or mapping with the columns of a result folder's `components.csv`, each
        (M,) -> (M,). A model without a head has no classifier values. With `gamma=0` the weight columns are
        enough; without source columns the target's rank stands for the shift.

    >>> sizes = {"weight_penultimate_rows": [512] * 3, "weight_penultimate_cols": [4608] * 3}
    >>> rest({"weight_penultimate": [20, 40, 60], **sizes}, alpha=1, gamma=0).round(2)
    array([-1.22,  0.  ,  1.22])
    """
    return rest_grid(components, [alpha], [gamma], shift)[0, 0]


def rest_grid(
    components: Components, alphas: ArrayLike, gammas: ArrayLike, shift: str = "absolute"
) -> Floats:
    """Scores of shape (alphas, gammas, models)."""
    alpha, gamma = _weights(alphas, "alpha")[:, None, None], _weights(gammas, "gamma")[None, :, None]
    table = _read(components, shift)
    g_p, g_c = _weight_terms(table)
    check_rescalable(len(g_p), "ReST")
    l_p, l_c = _shift_terms(table, shift) if gamma.any() else np.zeros((2, len(g_p)))
    return (1 - gamma) * (alpha * g_p + (1 - alpha) * g_c) + gamma * (alpha * l_p + (1 - alpha) * l_c)


def standardised_components(components: Components, shift: str = "absolute") -> Floats:
    """The z-scores G_p, G_c, L_p and L_c as (models, 4), with zeros where a component is absent."""
    table = _read(components, shift)
    weights = _weight_terms(table)
    zero_shot = np.isnan(table["target_penultimate"]).all()
    return np.vstack([weights, np.zeros_like(weights) if zero_shot else _shift_terms(table, shift)]).T


def measure_rest(evidence: Evidence, settings: Settings) -> Parts:
    """One model's row of components."""
    if evidence.card.penultimate is None:
        raise InputError("ReST needs a model's weights, which features alone do not hold.")
    parts = dict.fromkeys(REST_COLUMNS, math.nan)
    for name, layer in zip(LAYERS, (evidence.card.penultimate, evidence.card.classifier), strict=True):
        if layer is not None:
            parts[f"weight_{name}"] = float(layer.stable_rank)
            parts[f"weight_{name}_rows"] = float(layer.rows)
            parts[f"weight_{name}_cols"] = float(layer.columns)
    for side, features in (("source", evidence.source), ("target", evidence.target)):
        if features is not None:
            parts[f"{side}_penultimate"] = stable_rank(features.penultimate)
            if features.logits is not None:
                parts[f"{side}_classifier"] = stable_rank(features.logits)
    if evidence.target is not None:
        parts["samples"], parts["penultimate_width"] = map(float, evidence.target.penultimate.shape)
    return parts


def combine_rest(hub: Sequence[Parts], settings: Settings) -> Floats:
    components = {column: [parts.get(column) for parts in hub] for column in REST_COLUMNS}
    gamma = 0 if settings.zero_shot else settings.gamma
    return rest(components, alpha=settings.alpha, gamma=gamma, shift=settings.shift)


def _weights(values: ArrayLike, name: str) -> Floats:
    weights = np.ravel(values)
    if weights.dtype.kind not in "fiu" or not ((weights >= 0) & (weights <= 1)).all():
        raise InputError(
            f"{name} is a weight, so it must lie in 0..1; got {', '.join(map(str, weights[:5]))}."
        )
    return weights.astype(np.float64)


def _read(components: Components, shift: str) -> dict[str, Floats]:
    """Every column as floats, with NaN for whatever is missing."""
    if shift not in SHIFTS:
        raise unknown_name("shift", str(shift), SHIFTS)
    if not hasattr(components, "keys") or "weight_penultimate" not in components:
        raise InputError("ReST needs a DataFrame or a mapping with the columns of components.csv.")
    given = {name: _column(components[name], name) for name in REST_COLUMNS if name in components}
    models = given["weight_penultimate"].size
    for name, values in given.items():
        if values.shape != (models,):
            raise InputError(
                f"Column {name} must hold one value for each of {models} models; got {values.shape}."
            )
    return {name: given.get(name, np.full(models, np.nan)) for name in REST_COLUMNS}


def _column(values: Any, name: str) -> Floats:
    column = as_array(values, f"values of {name}")
    if column.dtype == object:
        import pandas as pd

        column = np.where(pd.isna(column), np.nan, column)
    try:
        column = column.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Column {name} must hold numbers: {error}.") from error
    if np.isinf(column).any() or (column < 0).any():
        raise InputError(f"Column {name} holds a negative or infinite value, which no rank or size can be.")
    return column


def _models_with(table: Mapping[str, Floats], layer: str) -> np.ndarray:
    """Which models have the layer: all have a penultimate one."""
    return ~np.isnan(table["weight_classifier"]) | (layer == "penultimate")


def _normalised(table: Mapping[str, Floats], models: np.ndarray, rank: str, *sizes: str) -> Floats:
    """The chosen models' stable ranks over the largest that matrices of their sizes can have."""
    for name in (rank, *sizes):
        lacking = models & (np.isnan(table[name]) if name == rank else ~(table[name] > 0))
        if lacking.any():
            remedy = (
                "" if rank.startswith("weight") else " Measure it, or set gamma=0 to use the weights alone."
            )
            raise InputError(f"ReST needs {name}, which is missing for model {lacking.argmax()}.{remedy}")
    return table[rank][models] / np.minimum(*(table[name][models] for name in sizes))


def _weight_terms(table: Mapping[str, Floats]) -> Floats:
    terms = np.zeros((2, len(table["samples"])))
    for term, layer in zip(terms, LAYERS, strict=True):
        models, name = _models_with(table, layer), f"weight_{layer}"
        ranks = _normalised(table, models, name, f"{name}_rows", f"{name}_cols")
        term[models] = z_scores(ranks, ranks.max(initial=0))
    return terms


def _shift_terms(table: Mapping[str, Floats], shift: str) -> Floats:
    has_source = not np.isnan([table[f"source_{layer}"] for layer in LAYERS]).all()
    terms = np.zeros((2, len(table["samples"])))
    for term, layer in zip(terms, LAYERS, strict=True):
        models, sizes = _models_with(table, layer), ("samples", ACTIVATION_WIDTHS[layer])
        target = _normalised(table, models, f"target_{layer}", *sizes)
        source = (
            _normalised(table, models, f"source_{layer}", *sizes) if has_source else np.zeros_like(target)
        )
        change = target - source if shift == "signed" else np.abs(target - source)
        # A difference carries the round-off of the two ranks, however small it is itself.
        term[models] = z_scores(change, np.maximum(target, source).max(initial=0))
    return terms
