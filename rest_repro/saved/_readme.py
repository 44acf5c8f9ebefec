"""The README of a model folder, whose code runs without this package."""

import re
from collections.abc import Sequence

from rest_repro._folders import MANIFEST, without_home
from rest_repro.saved._manifest import CONFIG, HEAD, ONNX, WEIGHTS, Manifest
from rest_repro.saved._module import POOLINGS
from rest_repro.saved._readme_pixels import LIMITS, pixel_code

# For each task: the code that turns scores into a prediction, the activation, and their explanation.
_TASKS = {
    "classification": (
        "names[scores.argmax()]",
        ".softmax(0)",
        "`predict(path)` gives the class with the highest score, and `probabilities(path)` each class's "
        "calibrated probability: the softmax of the scores.",
    ),
    "multilabel": (
        "[name for name, score in zip(names, scores) if score > 0]",
        ".sigmoid()",
        "`predict(path)` gives the labels whose scores are above 0, and `probabilities(path)` each label's "
        "calibrated probability: the sigmoid of its score.",
    ),
    "regression": ("scores.item()", "", "`predict(path)` gives a value in the units of the training labels."),
}
_README = """\
# A trained image model

{about}

## With {library}

This code needs only {library} and Pillow. {explanation}{separate}

```python
import json
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
{imports}

folder = "."  # the folder that holds this README
names = json.loads(Path(folder, "{manifest}").read_text())["output_names"]
mean = torch.tensor({mean}).view(3, 1, 1)
std = torch.tensor({std}).view(3, 1, 1)
{loading}


def predict(path):
    scores = scores_of(path)
    return {prediction}
{probabilities}

@torch.no_grad()
def scores_of(path):
    batch = (torch.from_numpy(pixels_of(path)) - mean) / std
    {scoring}


{pixels}
```

{limits}
"""
_PROBABILITIES = """

def probabilities(path):
    return dict(zip(names, scores_of(path){}.tolist()))
"""
_ONNX = """
## With onnxruntime

This code needs only onnxruntime and Pillow. `{onnx}` takes a batch of any size, as RGB from 0 to 1, and \
normalises it itself. Its metadata has the label names, the task, the resize and the crop.

```python
import json
from io import BytesIO
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

folder = "."  # the folder that holds this README
session = onnxruntime.InferenceSession(Path(folder, "{onnx}"), providers=["CPUExecutionProvider"])
names = json.loads(session.get_modelmeta().custom_metadata_map["label_names"])


def predict(path):
    scores = session.run(["scores"], {{"pixels": pixels_of(path)}})[0][0]
    return {prediction}
{probabilities}

# The rest is the same as above.
{pixels}
```
"""
_ONNX_PROBABILITIES = """

def probabilities(path):
    return dict(zip(names, session.run(["probabilities"], {"pixels": pixels_of(path)})[0][0].tolist()))
"""
_SEPARATE = f" The head is in `{HEAD}`: the model's own outputs are not the scores."
_LOAD_FILE = "from safetensors.torch import load_file"
_LOAD_WEIGHTS = f'model.load_state_dict(load_file(Path(folder, "{WEIGHTS}")))'


def readme(manifest: Manifest, model_class: str, about: Sequence[str], *, onnx: bool) -> str:
    prediction, activation, explanation = _TASKS[manifest.task]
    imports, loading, scoring = _model_code(manifest, model_class)
    shared = {"prediction": prediction, "pixels": pixel_code(manifest.preprocessing.geometry)}
    text = _README.format(
        about=_as_markdown(without_home(" ".join(about))),
        library=manifest.library,
        explanation=explanation,
        separate=_SEPARATE if manifest.separate_head else "",
        imports="\n".join(sorted(set(imports), key=lambda line: (line.startswith("from"), line))),
        manifest=MANIFEST,
        mean=list(map(float, manifest.preprocessing.mean)),
        std=list(map(float, manifest.preprocessing.std)),
        loading="\n".join(loading),
        probabilities=_PROBABILITIES.format(activation) if activation else "",
        scoring="\n    ".join(scoring),
        limits=LIMITS,
        **shared,
    )
    if onnx:
        text += _ONNX.format(onnx=ONNX, probabilities=_ONNX_PROBABILITIES if activation else "", **shared)
    return text


def _model_code(manifest: Manifest, model_class: str) -> tuple[list[str], list[str], list[str]]:
    """The imports, the lines that define `model`, and those that return the scores of `batch`."""
    source, call = manifest.separate_head, "model(batch)"
    if manifest.library == "timm":
        imports = ["import timm"]
        loading = [f'model = timm.create_model(f"local-dir:{{folder}}", pretrained={not source}).eval()']
        if source:
            loading.append(_LOAD_WEIGHTS)
    elif manifest.library == "torchvision":
        imports = [_LOAD_FILE, "from torchvision.models import get_model"]
        loading = [
            f'config = json.loads(Path(folder, "{CONFIG}").read_text())',
            'model = get_model(config["torchvision_model"], **config["arguments"]).eval()',
            _LOAD_WEIGHTS,
        ]
    else:
        loader = model_class if source else "AutoModelForImageClassification"
        imports, loading = (
            [f"from transformers import {loader}"],
            [f"model = {loader}.from_pretrained(folder)"],
        )
        stretch = ", interpolate_pos_encoding=True" if manifest.interpolate_pos_encoding else ""
        call = f"model(pixel_values=batch{stretch}){'' if source else '.logits'}"
    if source is None:
        return imports, loading, [f"return {call}[0]"]

    pooling = POOLINGS[source.pooling].code
    if source.layer is None:
        scoring = [f"features = {call}{f'.{source.output}' if source.output else ''}{pooling}"]
    else:
        scoring = [
            f"layer, inputs = model.get_submodule({source.layer!r}), []",
            "with layer.register_forward_pre_hook(lambda _, args: inputs.append(args[0].clone())):",
            f"    {call}",
            f"features = inputs[{source.call}]{pooling}",
        ]
    return (
        [*imports, _LOAD_FILE],
        [*loading, f'head = load_file(Path(folder, "{HEAD}"))'],
        [*scoring, 'return head["weight"] @ features[0] + head["bias"]'],
    )


def _as_markdown(text: str) -> str:
    """One paragraph that shows `text` as it is. An underscore within a word is no emphasis."""
    text = " ".join(text.encode(errors="replace").decode().split())  # a file's name may not be valid UTF-8
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+-]", r"\\\g<0>", text)
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", text)
