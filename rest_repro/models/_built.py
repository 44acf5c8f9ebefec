"""The type that every backend returns, and shared helpers that build a model quickly."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rest_repro._errors import InputError
from rest_repro._records import Geometry
from rest_repro.models._spec import ModelSpec, Triple

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Head(Enum):
    """What is known of the model's last layer."""

    TRAINED = auto()  # it gives class logits
    ABSENT = auto()  # the output is the pooled features
    IGNORED = auto()  # it gives something else, such as CLIP's embedding, so its input is the features
    UNKNOWN = auto()  # the data flow must tell


@dataclass(frozen=True)
class Inputs:
    """The preprocessing that a model was trained with."""

    mean: Triple = IMAGENET_MEAN
    std: Triple = IMAGENET_STD
    native: Geometry = Geometry((224, 224), 256, "bilinear")  # noqa: RUF009
    blue_first: bool = False  # the model takes BGR; `mean` and `std` stay in RGB order
    fixed: bool = False  # known to take no other size
    assumed: bool = False  # the model does not state its preprocessing


def main_output(model: nn.Module, images: Tensor) -> Tensor:
    """The logits or features among whatever a model returns."""
    output = model(images)
    while isinstance(output, Mapping | tuple | list) and output:
        if isinstance(output, Mapping):
            output = output["logits"] if "logits" in output else next(iter(output.values()))
        else:
            # Feature pyramids end with their deepest map; other models put the logits first.
            pyramid = all(isinstance(part, Tensor) and part.ndim == 4 for part in output)
            output = output[-1 if pyramid else 0]
    return output


@dataclass(frozen=True)
class Built:
    """A model with its weights in place."""

    model: nn.Module
    inputs: Inputs
    head: Head
    notes: tuple[str, ...] = ()
    run: Callable[[nn.Module, Tensor], Tensor] = main_output


class SkipInitialisation(TorchFunctionMode):
    """Fills parameters with NaN where a constructor would initialise them at random.

    That is several times quicker, and it exposes any parameter that the checkpoint does not overwrite.
    Buffers are computed as usual, which building on the meta device would not do.
    """

    RANDOM = frozenset({"normal_", "uniform_", "kaiming_uniform_", "trunc_normal_"})
    RESHAPING = frozenset({"erfinv_", "clamp_"})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(target, nn.Parameter):
            name = getattr(func, "__name__", "")
            if name in self.RANDOM:
                target.data.fill_(torch.nan)
            if name in self.RANDOM or name in self.RESHAPING:
                return target
        return func(*args, **kwargs)


def unfilled(model: nn.Module) -> list[str]:
    """The tensors that were never loaded, or were loaded with values that are not finite."""
    return [
        *(name for name, parameter in model.named_parameters() if not parameter.sum().isfinite()),
        *(name for name, buffer in model.named_buffers() if buffer.isnan().any()),  # a mask may be infinite
    ]


def construct(spec: ModelSpec, build: Callable[..., nn.Module], *args: Any, **kwargs: Any) -> nn.Module:
    """Call a library's constructor with the entry's arguments, and without random initialisation."""
    try:
        with SkipInitialisation():
            return build(*args, **{**spec.arguments, **kwargs})
    except (TypeError, ValueError, AssertionError) as error:
        if not spec.arguments:
            raise
        raise InputError(
            f"{spec.name} cannot be built with {dict(spec.arguments)}: {brief(error)}"
        ) from error


def brief(error: BaseException) -> str:
    """Another library's error, cut to a line."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= 200 else f"{text[:200]}..."
