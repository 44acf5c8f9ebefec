"""Join the head to a rebuilt backbone: as the library's own classifier, or else as a separate layer."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from torch import Tensor, nn

from rest_repro.saved._manifest import FeatureSource, Pooling
from rest_repro.saved._module import POOLINGS, LibraryModel
from rest_repro.saved._reference import Reference


def set_classifier(module: LibraryModel, reference: Reference) -> bool:
    """Load the head into the model's classifier. False if that does not give the reference's outputs."""
    outputs, width = reference.weight.shape
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    layers = [layer for layer in layers if len(layer.weight) == outputs]

    def works(heads: list[nn.Linear | nn.Conv2d], sign: int) -> bool:
        for layer in heads:
            for tensor in layer.parameters():
                tensor.zero_()
        first = heads[0]
        if first.bias is None or first.weight[0].numel() < width:
            return False
        # A distilled model averages two heads, so the first gets twice ours and the second nothing.
        # DINOv2's classifier reads the mean patch after the class token, and so gets zeros for it.
        first.weight.view(outputs, -1)[:, :width] = sign * len(heads) * reference.weight
        first.bias.copy_(sign * len(heads) * reference.bias)
        return reference.matches(sign * module(reference.images))

    # The negated head exposes a ReLU after the classifier, as in SqueezeNet, which positive outputs pass.
    return any(works(layers[-n:], -1) and works(layers[-n:], 1) for n in (1, 2) if len(layers) >= n)


def find_features(module: LibraryModel, reference: Reference) -> FeatureSource | None:
    """Where the model computes the features that were ranked: its output, or else the last such input."""
    inputs: list[FeatureSource] = []
    calls: Counter[str] = Counter()

    def poolings(values: Any) -> Iterator[Pooling]:
        if isinstance(values, Tensor) and reference.features.shape[1] in values.shape[1:]:
            for name, rule in POOLINGS.items():
                if (values.ndim > 2 or name == "flatten") and reference.matches_features(rule.apply(values)):
                    yield name

    def look(name: str, layer: nn.Module, args: Any) -> None:
        inputs.extend(FeatureSource(pooling, name, calls[name]) for pooling in poolings(args and args[0]))
        calls[name] += 1

    with ExitStack() as hooks:
        for name, layer in module.model.named_modules():
            hooks.enter_context(layer.register_forward_pre_hook(partial(look, name)))
        output = module.output(reference.images)
    fields = output if isinstance(output, Mapping) else {None: output}
    outputs = [FeatureSource(pooling, output=key) for key in fields for pooling in poolings(fields[key])]
    return next(iter([*outputs, *reversed(inputs)]), None)
