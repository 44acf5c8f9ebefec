"""Made-up features whose truth is known, and rankings of them."""

import numpy as np

from rest_repro import Embeddings, rank


def class_labels(*sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def features_of(labels, signal, seed, width=16):
    """`signal` is how far a class lies from the others: one number, or one for each class."""
    generator, classes = np.random.default_rng(seed), labels.max() + 1
    centres = np.linalg.qr(generator.normal(size=(max(width, classes),) * 2))[0][:, :width]
    strength = np.broadcast_to(signal, classes)[labels, None]
    return strength * centres[labels] + generator.normal(size=(len(labels), width))


def tag_features(flags, signal, generator, width=24):
    features = generator.normal(size=(len(flags), width))
    features[:, : flags.shape[1]] += flags * np.asarray(signal)
    return features


def judged(features, labels, groups=None, task="auto", **options):
    return rank(Embeddings.from_arrays(features, labels, groups, task=task), **options)


def estimates(ranking):
    return {model["name"]: model["estimate"] for model in ranking.to_dict()["models"]}
