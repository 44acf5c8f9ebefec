"""Adam with steps that suit any checkpoint, although its batch statistics are frozen."""

from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

_BETAS, _EPSILON = (0.9, 0.999), 1e-8
_VECTOR_SHARE = 0.3  # biases and norms' gains move less than filters
_LEAST_VECTOR, _LEAST_FILTER = 0.01, 1e-6  # root mean squares, so that a bias of zeros can move


class RelativeAdam(Optimizer):
    """Each filter moves in proportion to its own size, which differs a hundredfold within some networks.

    A filter's update also has its mean removed. Inputs are mostly positive, so that mean would shift every
    image's activation alike, and frozen batch statistics cannot take such a shift out again. A group with
    `relative=False` gets plain AdamW.
    """

    def __init__(self, groups: list[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"weight_decay": weight_decay, "relative": True})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for tensor in group["params"]:
                if tensor.grad is not None:
                    self._move(tensor, tensor.grad, group)

    def _move(self, tensor: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        if not (state := self.state[tensor]):
            size = _size(tensor) if group["relative"] else tensor.new_ones(())
            state.update(steps=0, size=size, mean=torch.zeros_like(tensor), square=torch.zeros_like(tensor))
        state["steps"] += 1
        first, second = (1 - beta ** state["steps"] for beta in _BETAS)
        state["mean"].lerp_(gradient, 1 - _BETAS[0])
        state["square"].mul_(_BETAS[1]).addcmul_(gradient, gradient, value=1 - _BETAS[1])
        update = state["mean"] / state["square"].div(second).sqrt_().add_(_EPSILON)
        if group["relative"] and tensor.ndim > 1 and tensor[0].numel() > 1:
            update -= update.mean(_within_filter(tensor), keepdim=True)
        if group["weight_decay"]:
            tensor.mul_(1 - group["lr"] * group["weight_decay"] * state["size"])
        tensor.addcmul_(update, state["size"], value=-group["lr"] / first)


def _size(tensor: Tensor) -> Tensor:
    if tensor.ndim < 2:
        return _VECTOR_SHARE * tensor.square().mean().sqrt().clamp(min=_LEAST_VECTOR)
    return tensor.square().mean(_within_filter(tensor), keepdim=True).sqrt().clamp(min=_LEAST_FILTER)


def _within_filter(tensor: Tensor) -> tuple[int, ...]:
    return tuple(range(1, tensor.ndim))
