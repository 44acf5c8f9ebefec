"""From rows of outputs to the table of predictions."""

from collections.abc import Sequence
from itertools import count

import numpy as np
import pandas as pd

from rest_repro._errors import RestError
from rest_repro.predict._outputs import Row
from rest_repro.results import predicted, probabilities
from rest_repro.saved import SavedModel

_FIRST_COLUMNS = ("path", "predicted", "confidence")


def prediction_frame(rows: Sequence[Row], model: SavedModel) -> pd.DataFrame:
    """The row of an unreadable image has only its path."""
    read = {place: row.outputs for place, row in enumerate(rows) if row.outputs is not None}
    outputs = np.array(list(read.values()), np.float64).reshape(len(read), len(model.output_names))
    if not np.isfinite(outputs).all():
        raise RestError("The model gives NaN or infinite outputs. Check its weights.")
    frame = predicted(outputs, model.output_names, model.task)
    if model.task != "regression":
        scores = probabilities(outputs, model.task) if model.calibrated else outputs
        if not model.calibrated:
            frame["confidence"] = np.nan
        frame = pd.concat([frame, pd.DataFrame(scores, columns=_headings(model.output_names))], axis=1)
    frame = frame.set_axis(list(read)).reindex(range(len(rows)))
    frame.insert(0, "path", pd.Series([row.name for row in rows], dtype=str))
    return frame


def _headings(names: Sequence[str]) -> list[str]:
    """A name that is taken gets a number, as `pandas.read_csv` would give it: `path.1`."""
    headings, reserved = dict.fromkeys(_FIRST_COLUMNS), set(names)
    for name in names:
        numbered = (f"{name}.{number}" for number in count(1))
        free = (one for one in numbered if one not in reserved and one not in headings)
        headings[next(free) if name in headings else name] = None
    return list(headings)[len(_FIRST_COLUMNS) :]
