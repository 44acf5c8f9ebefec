"""The rule that picks a model's classifier and its penultimate layer from a trace."""

import difflib
from dataclasses import dataclass

from torch import Tensor, nn

from rest_repro._errors import InputError
from rest_repro.models._built import Head
from rest_repro.models._spec import MERGE_ADAPTER, NO_CLASSIFIER, ModelSpec
from rest_repro.models._trace import CONVOLUTIONS, Call, Trace, calls_on


@dataclass(frozen=True)
class Layers:
    """Where a model's weights and activations are read."""

    penultimate_name: str
    penultimate_weight: Tensor
    tapped: Call | None  # the layer whose input is the features; None if they are the model's output
    classifies: bool  # whether `tapped` is a trained classifier
    own_logits: bool  # whether the logits are that layer's output, rather than the model's
    notes: tuple[str, ...]


def choose_layers(spec: ModelSpec, model: nn.Module, head: Head, trace: Trace) -> Layers:
    """The layers that the entry names, and by the rule those that it does not."""
    notes = []
    last = None if head is Head.ABSENT else _last_layer(trace)
    if spec.classifier_layer not in (None, NO_CLASSIFIER):
        tapped: Call | None = _named_call(spec, model, trace)
        classifies = True
        notes.append(f"The classifier is set to {spec.classifier_layer}.")
    else:
        if last is None and head in (Head.TRAINED, Head.IGNORED):
            raise _refusal(spec, trace, "no single layer produces its logits")
        if last and any(trace.calls[index].before != last.before for index in trace.flow.heads):
            raise _refusal(spec, trace, "it combines several classifiers, each on features of its own")
        if last is None and len(trace.shape) == 3:
            notes.append("It returns tokens, so their average is taken as its features.")
        if last is None and head is Head.UNKNOWN and spec.classifier_layer is None:
            notes.append("No layer produces logits at its output, so it is scored without a classifier.")
        tapped = last
        classifies = last is not None and head is not Head.IGNORED and spec.classifier_layer is None

    if spec.penultimate_layer:
        name, weight = spec.penultimate_layer, _named_weight(spec, model, spec.penultimate_layer)
        idle = "" if any(call.name == name for call in trace.calls) else ", which does not run on images"
        notes.append(f"The penultimate layer is set to {name}{idle}.")
    else:
        path = tapped.before if tapped else trace.flow.path
        # A single row, as in a learned average of tokens, has stable rank 1 whatever it holds.
        on_path = [call for call in calls_on(path, trace.calls) if len(call.weight) > 1]
        if not on_path:
            raise _refusal(spec, trace, "no convolution or linear layer runs before its head")
        name, weight = on_path[-1].name, on_path[-1].weight
        if "lora_" in name:
            raise InputError(f"{spec.name}: {name} is a factor of an adapter, not a layer. {MERGE_ADAPTER}")

    own_logits = tapped is not last or len(trace.flow.heads) > 1 or trace.flow.normalised
    return Layers(name, weight, tapped, classifies, own_logits, tuple(notes))


def _last_layer(trace: Trace) -> Call | None:
    """The layer whose output the model returns; the first, where it averages several."""
    if not trace.flow.heads:
        return None
    call = trace.calls[trace.flow.heads[0]]
    # A rectified output is a feature, except where the model calls the layer its classifier (SqueezeNet).
    named = call.operation in CONVOLUTIONS and "classifier" in call.name
    return None if call.spatial or (trace.flow.rectified and not named) else call


def _named_call(spec: ModelSpec, model: nn.Module, trace: Trace) -> Call:
    name = str(spec.classifier_layer)
    _named_weight(spec, model, name)
    calls = [call for call in trace.calls if call.name == name]
    if not calls:
        raise _refusal(spec, trace, f"{name} does not run on images, so it cannot be the classifier")
    return calls[-1]


def _named_weight(spec: ModelSpec, model: nn.Module, name: str) -> Tensor:
    candidates = {
        **{path.removesuffix(".weight"): parameter for path, parameter in model.named_parameters()},
        **{path: module.weight for path, module in model.named_modules() if hasattr(module, "weight")},
    }
    matrices = {
        path: value for path, value in candidates.items() if isinstance(value, Tensor) and value.ndim > 1
    }
    if name not in matrices:
        nearest = difflib.get_close_matches(name, matrices, n=3, cutoff=0.4) or list(matrices)[-3:]
        raise InputError(
            f"{spec.name} has no convolution or linear layer '{name}'. Did you mean {', '.join(nearest)}?"
        )
    return matrices[name]


def _refusal(spec: ModelSpec, trace: Trace, cause: str) -> InputError:
    recent = ", ".join(call.name for call in trace.calls[-4:]) or "none"
    return InputError(
        f"Cannot choose the layers of {spec.name}: {cause}. The last to run: {recent}.\n"
        f"To name them, {spec.how_to_set(penultimate='NAME', classifier='NAME')}."
    )
