"""Export model.onnx, check it against torch, and time both."""

import importlib.util
import io
import json
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError, RestError
from rest_repro.saved._manifest import ONNX
from rest_repro.saved._model import SavedModel, TrainedModel
from rest_repro.saved._open import cause

_PACKAGES = ("onnx", "onnxruntime", "onnxscript")
_MAX_BYTES = 2**31  # of one protobuf file
_PASSES, _BUDGET_SECONDS = 10, 3.0


class OnnxError(RestError):
    """The model folder was saved, but without model.onnx."""


def require_onnx() -> None:
    if missing := [name for name in _PACKAGES if importlib.util.find_spec(name) is None]:
        raise InputError(f"--onnx needs {', '.join(missing)}. Run: pip install 'rest-repro[onnx]'")


def write_onnx(trained: TrainedModel, opened: SavedModel, path: Path) -> str:
    """Returns a sentence on its latency. Raises OnnxError, and leaves no file, if it cannot be verified."""
    try:
        content = _exported(opened)
        session = _verified(content, trained)
    except Exception as error:  # the exporter and the runtime raise many kinds
        root: BaseException = error
        while root.__cause__:  # the exporter wraps the cause in a page of advice
            root = root.__cause__
        raise OnnxError(f"The model was saved without {ONNX}, whose export failed: {cause(root)}.") from error
    path.write_bytes(content)
    return _latency(session, opened)


def _exported(opened: SavedModel) -> bytes:
    import torch

    from rest_repro.saved._module import PixelsToOutputs

    if sum(tensor.nbytes for tensor in opened.module.state_dict().values()) >= _MAX_BYTES:
        raise ValueError("its weights pass the 2 GiB that one ONNX file can hold")
    geometry = opened.preprocessing.geometry
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # a failed export prints its graph
        program = torch.onnx.export(
            PixelsToOutputs(opened).eval(),
            (torch.zeros(2, 3, *geometry.size),),  # a batch of one would be taken for a constant
            input_names=["pixels"],
            output_names=["scores"] if opened.task == "regression" else ["scores", "probabilities"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _strip_notes(model)
    metadata = {
        "label_names": json.dumps(opened.output_names),
        "task": opened.task,
        "resize": json.dumps(geometry.resize),
        "crop": json.dumps(geometry.size),
        "interpolation": geometry.interpolation,
        "licence": opened.licence or "unknown",
    }
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=value)
    return bytes(model.SerializeToString())


def _strip_notes(message: Any) -> None:
    """The exporter notes each node's stack trace, which holds this machine's paths."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type and field.name != "initializer":
            for part in [value] if hasattr(value, "ListFields") else value:
                _strip_notes(part)


def _verified(content: bytes, trained: TrainedModel) -> Any:
    import onnxruntime
    import torch

    from rest_repro.saved._reference import Reference

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised as well
    options.intra_op_num_threads = torch.get_num_threads()
    # A spinning thread would slow torch's passes, between which its own are timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    for count in (1, 3):  # not the batch size that was exported
        reference = Reference.of(trained, count)
        (scores,) = session.run(["scores"], {"pixels": reference.pixels.numpy()})
        if not reference.matches(torch.from_numpy(scores)):
            raise ValueError(f"onnxruntime's outputs differ from torch's for a batch of {count}")
    return session


def _latency(session: Any, opened: SavedModel) -> str:
    """The least of a few passes, in turns, so that the machine's load bears on both alike."""
    import torch

    from rest_repro.saved._module import PixelsToOutputs

    def seconds(run: Callable[[], object]) -> float:
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    module, pixels = PixelsToOutputs(opened), torch.rand(1, 3, *opened.preprocessing.geometry.size)
    runs = (lambda: session.run(None, {"pixels": pixels.numpy()}), lambda: module(pixels))
    timings: list[list[float]] = []
    with torch.inference_mode():
        while len(timings) < 2 or (len(timings) < _PASSES and sum(map(sum, timings)) < _BUDGET_SECONDS):
            timings.append([seconds(run) for run in runs])
    by_onnx, by_torch = (1000 * min(column) for column in zip(*timings, strict=True))
    return (
        f"{ONNX} gives torch's outputs. One image takes {by_onnx:.1f} ms in onnxruntime and "
        f"{by_torch:.1f} ms in torch, on this CPU."
    )
