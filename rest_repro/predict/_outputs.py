"""Run a saved network over a stream of images, and keep each row of outputs with its image's name."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rest_repro._errors import UnreadableImageError
from rest_repro._progress import log
from rest_repro._records import Preprocessing
from rest_repro.features import Engine, map_ahead, usable_cores
from rest_repro.inputs import StreamedImage, fit

_MOST_DECODERS = 16
_DECODE_AHEAD = 32  # a caller's images wait at their full size, so they are few


class Row(NamedTuple):
    name: str
    outputs: NDArray[np.float32] | None  # None for an unreadable image


class _WithoutLogits(nn.Module):
    """Gives the pair that the engine expects."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.inner = module

    def forward(self, batch: Tensor) -> tuple[Tensor, None]:
        return self.inner(batch), None


@dataclass(frozen=True)
class _Network:
    module: nn.Module
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class Runner:
    """The decoder, the resizing and the engine with which the ranking measured the model."""

    def __init__(self, module: nn.Module, preprocessing: Preprocessing, device: torch.device) -> None:
        self._geometry = preprocessing.geometry
        network = _Network(_WithoutLogits(module).eval(), preprocessing.mean, preprocessing.std)
        self._engine = Engine(network, self._geometry, device, "float32")

    def rows(self, images: Iterable[StreamedImage]) -> Generator[Row, None, None]:
        """One for each image, in order. An unreadable image is named in the log."""
        waiting: deque[tuple[str, bool]] = deque()  # names without a row yet, and whether each was readable

        def readable(decoded: Iterable[tuple[str, NDArray[np.uint8] | str]]) -> Iterator[NDArray[np.uint8]]:
            for name, pixels in decoded:
                waiting.append((name, not isinstance(pixels, str)))
                if isinstance(pixels, str):
                    log.warning("No prediction for %s: %s.", name, pixels)
                else:
                    yield pixels

        decoders = min(usable_cores(), _MOST_DECODERS)
        with (
            closing(map_ahead(self._decode, images, decoders, _DECODE_AHEAD)) as decoded,
            closing(self._engine.run(readable(decoded))) as batches,
        ):
            for batch, _ in batches:
                for outputs in batch.penultimate:
                    while not waiting[0][1]:
                        yield Row(waiting.popleft()[0], None)
                    yield Row(waiting.popleft()[0], outputs)
        yield from (Row(name, None) for name, _ in waiting)

    def _decode(self, image: StreamedImage) -> tuple[str, NDArray[np.uint8] | str]:
        """The image's name, and its pixels or the reason why it has none."""
        try:
            return image.name, fit(image.decode(), self._geometry)
        except UnreadableImageError as error:
            return image.name, str(error)
