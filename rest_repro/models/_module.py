"""A user's own torch.nn.Module."""

import copy
import hashlib
import sys
from types import FunctionType

import torch
from torch import Tensor, nn
from torch.nn.parallel import DataParallel, DistributedDataParallel

from rest_repro._errors import InputError
from rest_repro._files import digest_of
from rest_repro.models._built import Built, Head, Inputs, brief
from rest_repro.models._spec import ModelSpec


def unwrapped(module: nn.Module) -> nn.Module:
    """The model inside data-parallel and compiled wrappers."""
    if isinstance(module, DataParallel | DistributedDataParallel):
        return unwrapped(module.module)
    return unwrapped(module.get_submodule("_orig_mod")) if "_orig_mod" in module._modules else module


def weights_sha256(module: nn.Module) -> str:
    """The hash of a module's parameters and buffers, with their names."""
    model = unwrapped(module)
    tensors = [*model.named_parameters(), *model.named_buffers()]
    return digest_of([(name, _tensor_sha256(tensor)) for name, tensor in tensors])


def _tensor_sha256(tensor: Tensor) -> str | None:
    if nn.parameter.is_lazy(tensor) or tensor.is_meta:  # it has no values, which `build` refuses
        return None
    values = tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()
    content = values.cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
    return digest_of(tensor.dtype, tensor.shape, hashlib.sha256(content.data).hexdigest())


def build(spec: ModelSpec, module: nn.Module) -> Built:
    """A copy, so that the original stays exactly as it is."""
    model = _copied(spec, unwrapped(module))
    if "transformers" in sys.modules and isinstance(model, sys.modules["transformers"].PreTrainedModel):
        from rest_repro.models import _transformers

        return _transformers.describe(model)
    # A trainer's module usually holds one timm backbone, which knows the preprocessing.
    from_timm = [part for part in model.modules() if getattr(part, "pretrained_cfg", None)]
    if not from_timm:
        return Built(model, Inputs(assumed=True), Head.UNKNOWN)

    from rest_repro.models import _timm

    inputs = _timm.inputs_of(from_timm[0])
    if from_timm[0] is not model:
        return Built(model, inputs, Head.UNKNOWN)
    # The user may have put in a head, or taken it out, since timm built the model.
    heads = _timm.head_layers(model)
    if not heads:
        return Built(model, inputs, Head.ABSENT, ())
    if len(heads[0].weight) == _timm.config_of(model).get("num_classes"):
        return Built(model, inputs, *_timm.head_of(model))
    advice = f"Its head is not the pretrained one. If it is untrained, {spec.how_to_set(classifier='none')}."
    return Built(model, inputs, Head.UNKNOWN, () if spec.classifier_layer else (advice,))


def _copied(spec: ModelSpec, module: nn.Module) -> nn.Module:
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError(f"{spec.name} is TorchScript, whose layers cannot be hooked. Pass the eager module.")
    if any(nn.parameter.is_lazy(tensor) or tensor.is_meta for tensor in module.parameters()):
        raise InputError(f"{spec.name} has parameters without values. Load its weights first.")
    # deepcopy shares functions, so the copy would run, and could change, the original.
    if any(isinstance(vars(part).get("forward"), FunctionType) for part in module.modules()):
        raise InputError(f"{spec.name} has a function assigned to .forward. Wrap it in a subclass instead.")
    # deepcopy refuses tensors that are part of a graph, such as those that weight_norm leaves.
    computed = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in vars(part).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        return copy.deepcopy(module, computed)
    except Exception as error:  # whatever the module's attributes raise
        raise InputError(f"{spec.name} cannot be copied ({brief(error)}). Pass only its network.") from error
