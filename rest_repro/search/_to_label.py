"""The images that are most worth a label, where none has one."""

import numpy as np

from rest_repro.features import Embeddings
from rest_repro.inputs import printable

_IMAGES = 40


def varied_images(embeddings: Embeddings) -> list[str]:
    """The file nearest the middle of each cluster that the models' features make together."""
    from sklearn.cluster import AgglomerativeClustering

    target = embeddings.samples.sets["target"].images
    likeness = np.zeros((len(target), len(target)))
    for model in embeddings.entries:
        features = model.load().penultimate[: len(target)].astype(np.float64)
        features -= features.mean(axis=0)
        features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-30)
        likeness += features @ features.T
    clustering = AgglomerativeClustering(min(_IMAGES, len(target)), metric="precomputed", linkage="complete")
    clusters = clustering.fit_predict(likeness.max() - likeness)
    members = (np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters))
    middles = (target[rows[likeness[np.ix_(rows, rows)].sum(axis=1).argmax()]] for rows in members)
    return sorted(printable(str(image.path.absolute())) for image in middles if image.path)
