"""Write a model folder, which the model's own library loads without this package."""

import json
from pathlib import Path

from rest_repro._folders import MANIFEST, FolderKind, files_under, without_home
from rest_repro.saved import TrainedModel

MODEL_FOLDER = FolderKind("model folder", "pretrained_model", 1)
# For each task: the code that turns scores into a prediction, and its explanation.
_PREDICTIONS = {
    "classification": (
        "names[scores.argmax()]",
        "The predicted class is the one with the highest score. Scores are not calibrated probabilities.",
    ),
    "multilabel": (
        "[name for name, score in zip(names, scores) if score > 0]",
        "The predicted labels are those whose scores are above 0. Scores are not calibrated probabilities.",
    ),
    "regression": ("scores.item()", "The prediction is in the same units as the training labels."),
}
_README = """\
# A trained image model

{about}

Loading it needs only {library}. {explanation}

```python
{imports}
from PIL import Image, ImageOps

folder = "."  # the folder that holds this README
{loading}


@torch.no_grad()
def predict(path):
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    scores = {scores}
    return {prediction}
```

This code expects 8-bit images without transparency. The licence of the pretrained weights still applies.
"""


def write_model(model: TrainedModel, folder: Path, about: str) -> None:
    """`about` says in a few sentences what the model is, and how good."""
    from rest_repro.train._formats import verified_format  # it imports torch

    export = verified_format(model)
    prediction, explanation = _PREDICTIONS[model.task]
    about = without_home(about)
    with MODEL_FOLDER.replacing(folder) as staging:
        export.write(staging)
        readme = _README.format(**vars(export), about=about, prediction=prediction, explanation=explanation)
        (staging / "README.md").write_text(readme, encoding="utf-8")
        manifest = {
            "format_version": MODEL_FOLDER.version,
            MODEL_FOLDER.marker: without_home(model.spec.name),
            "weights_sha256": model.weights.sha256,
            "task": model.task,
            "library": export.library,
            "files": files_under(staging),
        }
        (staging / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
