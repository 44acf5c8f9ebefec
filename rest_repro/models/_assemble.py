"""From a model's files to a network: build it, run it once, choose its layers, write its card."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor, nn

from rest_repro._errors import InputError
from rest_repro._records import Geometry, LayerRank, ModelCard
from rest_repro.metrics import stable_rank
from rest_repro.models._built import Built, Inputs, brief, unfilled
from rest_repro.models._checkpoint import listed, require_rgb
from rest_repro.models._layers import choose_layers
from rest_repro.models._network import BENCHMARK_SIZE, Network
from rest_repro.models._repository import CONFIG, read_json
from rest_repro.models._spec import ModelSpec, Weights
from rest_repro.models._tap import Tap
from rest_repro.models._trace import Call, Trace, trace

_loading = threading.Lock()  # the generator, the warning filters and torch's safe globals are process-wide


def assemble(spec: ModelSpec, weights: Weights) -> Network:
    """The work behind `load`."""
    with undisturbed():
        built = _build(spec, weights)
        model = built.model.to("cpu", torch.float32).eval().requires_grad_(False)
        if bad := unfilled(model):
            raise InputError(
                f"{spec.name}: the weights of {listed(bad)} are missing or not finite. Check the file."
            )
        inputs = with_options(spec, built.inputs)
        size, seen = probe(spec, built, inputs)
        layers = choose_layers(spec, model, built.head, seen)

    notes = [*built.notes, *layers.notes]
    if inputs.assumed and not (spec.mean and spec.std):
        notes.append(
            "It does not state its preprocessing, so ImageNet's is used; its mean and std can be set."
        )
    if size != BENCHMARK_SIZE and not spec.size:
        notes.append(f"It takes only {size[0]}x{size[1]} images, so crop and squash use that size.")
    classifier = layers.tapped if layers.classifies else None
    card = ModelCard(
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        penultimate=_rank(layers.penultimate_name, layers.penultimate_weight),
        classifier=_rank(classifier.name, classifier.weight) if classifier else None,
        notes=tuple(notes),
    )
    tensors = {"penultimate": layers.penultimate_weight.flatten(1)}
    if classifier:
        tensors |= {"classifier": classifier.weight.flatten(1), "bias": _bias(model, classifier)}
    arrays = {name: tensor.detach().float().numpy().copy() for name, tensor in tensors.items()}
    tap = Tap(model, built.run, layers).eval()
    return Network(tap, card, inputs.mean, inputs.std, inputs.native, size, arrays)


@contextmanager
def undisturbed(*, fork_rng: bool = True) -> Iterator[None]:
    """Build one model at a time, and leave the caller's random numbers and terminal as they were."""
    logger = logging.getLogger("timm")
    with _loading, torch.random.fork_rng(devices=[], enabled=fork_rng), torch.inference_mode(False):
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield
        finally:
            logger.setLevel(level)


def _build(spec: ModelSpec, weights: Weights) -> Built:
    # Each library takes seconds to import, so only the one that is needed is.
    if spec.module is not None:
        from rest_repro.models import _module

        return _module.build(spec, spec.module)
    if spec.backend == "torchvision":
        from rest_repro.models import _torchvision

        return _torchvision.build(spec, weights)
    config = read_json(weights.configs[CONFIG]) if spec.backend == "hf" else None
    if config is not None and "architecture" not in config:
        from rest_repro.models import _transformers

        return _transformers.build(spec, weights, config)
    from rest_repro.models import _timm

    return _timm.build(spec, weights) if config is None else _timm.build_from_config(spec, weights, config)


def with_options(spec: ModelSpec, inputs: Inputs) -> Inputs:
    inputs = replace(inputs, mean=spec.mean or inputs.mean, std=spec.std or inputs.std)
    if spec.size is None:
        return inputs
    native, size = inputs.native, (spec.size, spec.size)
    resize = native.resize * spec.size // max(native.size) if isinstance(native.resize, int) else size
    return replace(inputs, native=Geometry(size, resize, native.interpolation), fixed=True)


def probe(spec: ModelSpec, built: Built, inputs: Inputs) -> tuple[tuple[int, int], Trace]:
    """Trace the model at the benchmark's size if it takes that, and else at its own."""
    for size in dict.fromkeys([inputs.native.size] if inputs.fixed else [BENCHMARK_SIZE, inputs.native.size]):
        try:
            return size, trace(built.model, built.run, torch.zeros(1, 3, *size))
        except Exception as error:  # whatever the model's own code raises
            failure = error
    require_rgb(spec, (layer.weight for layer in built.model.modules() if isinstance(layer, nn.Conv2d)))
    raise InputError(
        f"{spec.name} does not run on an RGB image of {size[0]}x{size[1]} ({brief(failure)}).\n"
        f"If it takes another size, {spec.how_to_set(size='PIXELS')}."
    ) from failure


def _bias(model: nn.Module, layer: Call) -> Tensor:
    bias = model.state_dict().get(f"{layer.name}.bias")
    return (
        bias if bias is not None and bias.shape == layer.weight.shape[:1] else torch.zeros(len(layer.weight))
    )


def _rank(name: str, weight: Tensor) -> LayerRank:
    matrix = weight.detach().flatten(1).double().numpy()
    return LayerRank(name, matrix.shape[0], matrix.shape[1], stable_rank(matrix))
