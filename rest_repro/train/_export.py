"""Write a model folder, which its own library loads without this package."""

import json
from contextlib import suppress
from pathlib import Path

import torch

from rest_repro._folders import MANIFEST, files_under, without_home
from rest_repro.features import ModelError
from rest_repro.train._fitted import MODEL_FOLDER
from rest_repro.train._plain import Headed, Plain, plain_forms

_TOLERANCE = 1e-4  # of the sum of an output's absolute terms
_ANSWERS = {
    "classification": (
        "names[scores.argmax()]",
        "The class is the one with the highest score. Scores are not calibrated probabilities.",
    ),
    "multilabel": (
        "[name for name, score in zip(names, scores) if score > 0]",
        "An image has the tags whose scores are above 0. Scores are not calibrated probabilities.",
    ),
    "regression": ("scores.item()", "The output is in the units of the labels."),
}
_README = """\
# A trained image model

{about}

It needs only {library}. {reading}

```python
{imports}
from PIL import Image, ImageOps

folder = "."  # the one that holds this file
{loading}


@torch.no_grad()
def predict(path):
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    scores = {scores}
    return {answer}
```

These lines read opaque 8-bit images. The licence of the pretrained weights still applies.
"""


def write_model(headed: Headed, folder: Path, about: str) -> None:
    """`about` says in a few sentences what the model is, and how good."""
    plain = _faithful_form(headed)
    answer, reading = _ANSWERS[headed.task]
    about = without_home(about)
    with MODEL_FOLDER.replacing(folder) as staging:
        plain.write(staging)
        readme = _README.format(**vars(plain), about=about, answer=answer, reading=reading)
        (staging / "README.md").write_text(readme, encoding="utf-8")
        manifest = {
            "format_version": MODEL_FOLDER.version,
            MODEL_FOLDER.marker: without_home(headed.spec.name),
            "weights_sha256": headed.weights.sha256,
            "task": headed.task,
            "library": plain.library,
            "files": files_under(staging),
        }
        (staging / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


@torch.no_grad()
def _faithful_form(headed: Headed) -> Plain:
    """The first that gives the very outputs that were measured."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        images = torch.randn(2, 3, *headed.preprocessing.geometry.size)
        features = headed.backbone(images)[0]
        expected = features @ headed.weight.T + headed.bias
        margin = _TOLERANCE * (features.abs() @ headed.weight.abs().T + headed.bias.abs())
        for plain in plain_forms(headed):
            with suppress(AttributeError, RuntimeError):  # it has no such output, or one of another width
                if (found := plain.run(images)).shape == expected.shape and (
                    (found - expected).abs() <= margin
                ).all():
                    return plain
    raise ModelError(
        f"{headed.spec.name} cannot be saved: its library has no classifier that is one linear layer on the "
        "features that were ranked. Name another model."
    )
