"""Run a model once and follow its data, to learn which layers lie on the main path to each tensor."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

LAYER_TYPES = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
CONVOLUTIONS = frozenset({"conv1d", "conv2d", "conv3d"})
PRODUCTS = CONVOLUTIONS | {"linear", "matmul", "mm", "addmm", "einsum"}
SQUASHING = frozenset({"sigmoid", "hardsigmoid", "hard_sigmoid"})
PROBABILITIES = frozenset({"softmax", "log_softmax", "sigmoid"})
# Operations after which a gate is still a gate, and logits are still logits.
RESHAPING = frozenset(
    {"view", "view_as", "reshape", "flatten", "squeeze", "unsqueeze", "permute", "transpose", "getitem"}
    | {"expand", "expand_as", "contiguous", "clone", "detach", "to", "float", "type", "type_as", "dropout"}
)
POOLING = frozenset(
    {"mean", "sum", "max", "amax", "avg_pool2d", "adaptive_avg_pool2d", "adaptive_max_pool2d", "stack"}
)
SCALING = frozenset({"add", "sub", "mul", "div", "truediv"})


@dataclass(frozen=True)
class Flow:
    """How a tensor depends on the images."""

    path: int = 0  # bit i is set if call i lies on the main path to it
    heads: tuple[int, ...] = ()  # the calls whose output it still is, but for pooling and scaling
    gate: bool = False
    rectified: bool = False  # since `heads`
    normalised: bool = False  # to probabilities, since `heads`


@dataclass(frozen=True)
class Call:
    """One run of a convolution or a linear layer."""

    name: str  # of the module, or of a bare parameter
    weight: Tensor
    operation: str
    as_module: bool  # or as a function of the weight
    occurrence: int  # among the module's calls, or else among the calls of `operation`
    before: int  # the main path to its input
    spatial: bool  # its kernel slides over positions, so it cannot be a classifier
    depth: int  # the longest chain of layers that ends with it


@dataclass(frozen=True)
class Trace:
    """The layers in the order in which they ran, and the model's output."""

    calls: Sequence[Call]
    flow: Flow
    shape: torch.Size


def calls_on(path: int, calls: Sequence[Call]) -> list[Call]:
    """The calls whose bits are set in a path."""
    return [call for index, call in enumerate(calls) if path >> index & 1]


def operation_name(func: Any) -> str:
    """One name for all spellings of an operation: `add` for `+`, `+=`, `add_` and `torch.add`."""
    name = getattr(func, "__name__", "").strip("_")
    return name[1:] if name[1:] in SCALING and name[0] in "ir" else name


def tensors_in(value: Any) -> Iterator[Tensor]:
    """The tensors in nested arguments or results."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)


def trace(model: nn.Module, run: Callable[[nn.Module, Tensor], Tensor], images: Tensor) -> Trace:
    """Watch one forward pass. The result depends on the architecture, not on the weights' values."""
    tracer = Tracer(model)
    tracer.flows[images] = Flow()
    layers = [module for module in model.modules() if isinstance(module, LAYER_TYPES)]
    hooks = [layer.register_forward_pre_hook(tracer.enter) for layer in layers]
    hooks += [layer.register_forward_hook(tracer.leave) for layer in layers]
    try:
        # An active mode also turns off the fused attention kernels, which would hide their layers.
        with torch.no_grad(), tracer:
            output = run(model, images)
    finally:
        for hook in hooks:
            hook.remove()
    if not isinstance(output, Tensor):
        raise TypeError(f"it returns {type(output).__name__}, not a tensor")
    return Trace(tracer.calls, tracer.flows.get(output, Flow()), output.shape)


class Tracer(TorchFunctionMode):
    """Gives every tensor computed from the images a `Flow`."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.flows = WeakIdKeyDictionary()
        self._names = {module: name for name, module in model.named_modules()}
        self._running: list[Any] = []
        self._counts: dict[object, int] = {}
        # The matrix that a tensor was computed from, as by a transpose or a weight standardisation.
        self._origins = WeakIdKeyDictionary()
        for name, parameter in model.named_parameters():
            if parameter.ndim > 1:
                self._origins[parameter] = (name.removesuffix(".weight"), parameter)

    def enter(self, module: nn.Module, args: Any) -> None:
        self._running.append(module)
        self._counts[module] = self._counts.get(module, -1) + 1

    def leave(self, module: nn.Module, args: Any, output: Any) -> None:
        self._running.pop()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        operation = operation_name(func)
        if operation in PRODUCTS:
            self._counts[operation] = self._counts.get(operation, -1) + 1
        outputs = [args[0]] if operation == "setitem" else list(tensors_in(result))
        if not outputs:
            return result
        operands = list(tensors_in((args, kwargs)))
        if operation.endswith("_as") or operation == "to":
            operands = operands[:1]  # the other lends only its shape or type
        data = [tensor for tensor in operands if tensor in self.flows]
        origins = [
            self._origins[tensor]
            for tensor in operands
            if tensor in self._origins and tensor not in self.flows
        ]
        if not data:
            for output in outputs:
                for origin in origins:
                    if origin[1].numel() == output.numel() and output not in self._origins:
                        self._origins[output] = origin
            return result

        flow = self._combine(operation, data)
        if operation == "multi_head_attention_forward":
            for origin in origins:
                flow = self._call(operation, origin, flow, outputs[0])
        elif operation in PRODUCTS and len(data) == 1 and (origins or self._running):
            flow = self._call(operation, origins[-1] if origins else None, flow, outputs[0])
        for output in outputs:
            self.flows[output] = flow
            if operands[0] is output and output._base is not None:  # written through a view
                self.flows[output._base] = Flow(flow.path | self.flows.get(output._base, flow).path)
        return result

    def _call(self, operation: str, origin: Any, flow: Flow, output: Tensor) -> Flow:
        module = self._running[-1] if self._running else None
        name, weight = origin if module is None else (self._names[module], module.weight)
        if module is None and operation not in CONVOLUTIONS:
            if weight.ndim != 2:  # a learned query or a table of positions
                return flow
            if operation != "linear" and len(weight) != output.shape[-1]:
                weight = weight.T
        spatial = weight.shape[2:].numel() > 1 and output.shape[2:].numel() > 1
        occurrence = self._counts.get(operation if module is None else module, 0)
        depth = 1 + self._depth_and_size(flow.path)[0]
        self.calls.append(
            Call(name, weight, operation, module is not None, occurrence, flow.path, spatial, depth)
        )
        index = len(self.calls) - 1
        return Flow(flow.path | 1 << index, heads=(index,))

    def _combine(self, operation: str, data: Sequence[Tensor]) -> Flow:
        flows = [self.flows[tensor] for tensor in data]
        if len(flows) == 1:
            return self._follow(operation, flows[0])
        path = 0
        for flow in flows:
            path |= flow.path
        if len(flows) == 2 and operation in ("mul", "add"):
            # A gate is squashed to 0..1, or is spread over the positions or channels of what it scales.
            gates = [
                (flow.gate and operation == "mul") or tensor.numel() < other.numel()
                for flow, tensor, other in zip(flows, data, data[::-1], strict=True)
            ]
            if gates[0] != gates[1]:
                return Flow(flows[gates.index(False)].path)
        heads = tuple(sorted({index for flow in flows for index in flow.heads}))
        side_by_side = all(flow.heads for flow in flows) and not any(
            self.calls[later].before >> earlier & 1 for earlier in heads for later in heads
        )
        if operation == "add" and len(flows) == 2:
            path &= ~self._shortcut(flows[0].path, flows[1].path)
        return Flow(path, heads if side_by_side and operation in ("add", "stack") else ())

    def _follow(self, operation: str, flow: Flow) -> Flow:
        if operation in RESHAPING:
            return flow
        if operation in POOLING or operation in SCALING:
            return replace(flow, gate=flow.gate and operation in SCALING)
        if operation in PROBABILITIES:
            return replace(flow, gate=operation in SQUASHING, normalised=True)
        if operation == "relu":
            return replace(flow, gate=False, rectified=True)
        return Flow(flow.path, gate=operation in SQUASHING)

    def _shortcut(self, left: int, right: int) -> int:
        """The bit of a lone layer that is added to a deeper or larger branch, or 0."""
        smaller, larger = sorted((left & ~right, right & ~left), key=self._depth_and_size)
        tied = self._depth_and_size(smaller) == self._depth_and_size(larger)
        return smaller if smaller.bit_count() == 1 and not tied else 0

    def _depth_and_size(self, branch: int) -> tuple[int, int]:
        return max(
            ((call.depth, call.weight.numel()) for call in calls_on(branch, self.calls)), default=(0, 0)
        )
