"""One model's frozen features of the labelled sample, and the linear head on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rest_repro._records import ModelCard
from rest_repro.features import Embeddings
from rest_repro.inputs import ImageSet
from rest_repro.metrics import Measure
from rest_repro.train._head import FittedHead, fitted_head
from rest_repro.train._labelled import labelled_sample


@dataclass(frozen=True)
class FrozenModel:
    """It needs no weights and no pixels."""

    name: str
    embeddings: Embeddings
    measure: Measure

    @property
    def card(self) -> ModelCard:
        return self.embeddings.only([self.name]).entries[0].card

    @property
    def seconds_per_image(self) -> float:
        return self.embeddings.only([self.name]).entries[0].seconds_per_image or 0.0

    @cached_property
    def images(self) -> ImageSet:
        return labelled_sample(self.embeddings.samples)

    @cached_property
    def fitted(self) -> FittedHead:
        """On the whole sample. It is the head that is tested and saved."""
        features, weights = self.features_in(self.embeddings), self.embeddings.samples.weights
        return fitted_head(features, self.images, self.measure, weights)

    def features_in(self, embeddings: Embeddings) -> NDArray[np.float32]:
        """This model's features of the labelled sample of `embeddings`."""
        return embeddings[self.name][embeddings.samples.feature_rows("data")]
