"""What `load_model` returns."""

import sys
import time
from collections.abc import Generator
from contextlib import closing
from typing import Any

import pandas as pd

from rest_repro._errors import InputError
from rest_repro._progress import log, progress
from rest_repro.features import Execution
from rest_repro.inputs import ImageStream, counted, every_image
from rest_repro.predict._frame import prediction_frame
from rest_repro.predict._outputs import Row, Runner
from rest_repro.saved import SavedModel

# A frame for each batch would cost as much as a small network. So rows gather, up to either limit.
_FRAME_ROWS = 256
_FRAME_SECONDS = 1.0


class Predictor:
    """A saved model, ready to predict.

    Attributes:
        task: classification, multilabel or regression.
        names: The classes or labels, in the order of their columns.
        calibrated: Whether those columns hold probabilities.
        licence: That of the pretrained weights, or None where it is unknown.
    """

    def __init__(self, model: SavedModel, execution: Execution) -> None:
        self.task, self.names = model.task, list(model.output_names)
        self.calibrated, self.licence = model.calibrated, model.licence
        self._model = model
        device = execution.torch_device()
        if trouble := execution.unused_gpu():
            log.warning("The network runs on the %s. %s", device.type, trouble)
        if not model.calibrated and model.task != "regression":
            log.warning(
                "This model's outputs are not calibrated, so confidence is empty and the columns after it "
                "hold raw scores. For probabilities, save the model again with rest-rank."
            )
        self._runner = Runner(model.module, model.preprocessing, device)

    def predict(
        self, images: Any, *, split: str | None = None, path_column: str | None = None, exclude: Any = None
    ) -> pd.DataFrame:
        """A row for each image: `path`, `predicted`, `confidence`, and each class's or label's probability.

        An unreadable image is logged, and its row has only its path. If none is readable, that is an error.

        Args:
            images: What `rank` reads; one path, Pillow image or array; or any iterable of those.
            split: Only this split of a folder or a table. By default, every image.
            path_column: The column of a table that names the images.
            exclude: Globs of files and folders to leave out.
        """
        stream = every_image(images, split=split, path_column=path_column, exclude=exclude)
        frames = list(self.frames(stream)) or [prediction_frame([], self._model)]
        return pd.concat(frames, ignore_index=True)

    def frames(self, stream: ImageStream) -> Generator[pd.DataFrame, None, None]:
        """The rows of `predict`, a few at a time."""
        for note in stream.notes:
            log.info("%s", note)
        rows: list[Row] = []
        total, unreadable, due = 0, 0, 0.0
        with (
            progress("Predicting", stream.total, "image") as bar,
            closing(self._runner.rows(stream.images)) as found,
        ):
            for row in found:
                rows.append(row)
                total, unreadable = total + 1, unreadable + (row.outputs is None)
                bar.update()
                # No row goes out before the first prediction, so that a run without any writes nothing.
                if unreadable < total and (len(rows) >= _FRAME_ROWS or time.monotonic() > due):
                    yield prediction_frame(rows, self._model)
                    rows, due = [], time.monotonic() + _FRAME_SECONDS
            # A line that is written early draws the bar, which tqdm then forgets to clear.
            if unreadable or sys.stderr.isatty():
                bar.clear()
        if total and unreadable == total:
            raise InputError(f"No image could be read, of {total:,}. The first is {rows[0].name}.")
        if rows:
            yield prediction_frame(rows, self._model)
        if unreadable:
            log.warning("No prediction for %s of %s.", f"{unreadable:,}", counted(total, "image"))
