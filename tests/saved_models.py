"""Saved models with random heads, and the code of a saved model's README."""

from pathlib import Path

NAMES = {
    "classification": ["crack", 'ok, "sûr"', "```"],
    "multilabel": ["rust", "miner", "spot"],
    "regression": ["age"],
}


def readme_code(folder, block=0):
    """What a code block of the README defines. Its `predict` is made to return (scores, answer)."""
    code = Path(folder, "README.md").read_text(encoding="utf-8").split("```python")[1 + block].split("```")[0]
    assert "rest_repro" not in code
    before, start, rest = code.replace('"."', repr(str(folder))).partition("def predict(")
    exec(before + start + rest.replace("    return ", "    return scores.tolist(), ", 1), scope := {})
    return scope


def predictor(folder):
    return readme_code(folder)["predict"]


def with_random_head(entry, task="classification", preprocess="native", names=None):
    from rest_repro import models

    (spec,) = models.parse_models([entry])
    weights = models.locate(spec, download=False)
    return network_with_random_head(spec, weights, models.load(spec, weights), task, preprocess, names)


def network_with_random_head(spec, weights, network, task="classification", preprocess="native", names=None):
    """Its outputs are about 1, whatever the size of the features."""
    import numpy as np
    import torch

    from rest_repro._records import LinearHead, Preprocessing
    from rest_repro.saved import TrainedModel

    generator, names, geometry = np.random.default_rng(0), names or NAMES[task], network.geometry(preprocess)
    image = torch.randn(1, 3, *geometry.size, generator=torch.Generator().manual_seed(0))
    features = network.module(image)[0].double().numpy()
    weight = generator.normal(size=(len(names), features.shape[1])) / np.linalg.norm(features)
    head = LinearHead(weight, generator.normal(size=len(names)))
    preprocessing = Preprocessing(geometry, network.mean, network.std)
    return TrainedModel(spec, weights, network.module, head, preprocessing, names, task, "mit")


def batch_of(image, preprocessing):
    import torch

    from rest_repro.inputs import fit

    pixels = (fit(image, preprocessing.geometry) / 255 - preprocessing.mean) / preprocessing.std
    return torch.tensor(pixels).permute(2, 0, 1)[None].float()


def measured(trained, image):
    """The outputs that a ranking's own network and head give."""
    return trained.head.outputs(trained.backbone(batch_of(image, trained.preprocessing))[0].numpy())[0]
