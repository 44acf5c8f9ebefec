"""Run one network over a stream of images, as fast as the device allows."""

import copy
import queue
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from rest_repro._progress import log
from rest_repro._records import Features, Geometry
from rest_repro.features._device import device_name, free_memory, is_emulated, move
from rest_repro.features._device_check import DeviceMismatchError, compared_rows, mismatch
from rest_repro.features._execution import exact_float32
from rest_repro.features._limits import is_out_of_memory
from rest_repro.features._threads import map_ahead
from rest_repro.features._tuning import cpu_batch_size, tuned

# On a CPU, workers with batches of their own need not wait for each other.
_MOST_CPU_WORKERS = 8
_ACCELERATOR_BATCH = 128
_CPU = torch.device("cpu")

Pixels = NDArray[np.uint8]


class Runnable(Protocol):
    """What the engine needs of a network."""

    @property
    def module(self) -> nn.Module: ...  # normalised NCHW batch -> (activations, logits or None)
    @property
    def mean(self) -> tuple[float, float, float]: ...
    @property
    def std(self) -> tuple[float, float, float]: ...


class _Variant(NamedTuple):
    """The plain network or a tuned copy, with the layout of its input."""

    module: nn.Module
    layout: torch.memory_format


class Engine:
    """On an accelerator, the first batch is compared with the CPU's, and may raise `DeviceMismatchError`."""

    def __init__(
        self, network: Runnable, geometry: Geometry, device: torch.device, dtype: str, name: str = "The model"
    ) -> None:
        on_cpu = device.type == "cpu"
        self.device_name = device_name(device)
        self._name, self._device, self._dtype = name, device, dtype
        if is_emulated(device, getattr(torch, dtype)):
            log.warning("This processor only emulates %s, so float32 would be several times faster.", dtype)
        self._batch_size = cpu_batch_size(network.module) if on_cpu else _ACCELERATOR_BATCH
        cpu_batch = self._batch_size if on_cpu and dtype == "float32" else None
        module, layout = tuned(network.module, geometry.size, cpu_batch=cpu_batch, device_type=device.type)
        self._plain = _Variant(network.module, torch.contiguous_format)
        self._checked = on_cpu  # the check also moves the network to its device
        self._mean = torch.tensor(network.mean).view(1, 3, 1, 1)
        self._std = torch.tensor(network.std).view(1, 3, 1, 1)
        self._workers = min(torch.get_num_threads(), _MOST_CPU_WORKERS) if on_cpu else 1
        self._idle: queue.SimpleQueue[_Variant] = queue.SimpleQueue()
        for replica in (module, *(_sharing_weights(module) for _ in range(self._workers - 1))):
            self._idle.put(_Variant(replica, layout))

    def run(self, images: Iterable[Pixels]) -> Generator[tuple[Features, float], None, None]:
        """Features for each batch, in order, with the batch's share of the network's time."""
        stream = iter(images)
        batches = iter(lambda: list(islice(stream, self._batch_size)), [])
        with (
            self._torch_settings(),
            closing(map_ahead(self._timed, batches, self._workers, 2 * self._workers)) as results,
        ):
            yield from results

    @contextmanager
    def _torch_settings(self) -> Iterator[None]:
        threads = torch.get_num_threads()
        with ExitStack() as stack:
            if self._device.type == "cuda" and self._dtype == "float32":
                stack.enter_context(exact_float32())
            stack.callback(torch.set_num_threads, threads)
            torch.set_num_threads(max(1, threads // self._workers))
            yield

    def _timed(self, batch: list[Pixels]) -> tuple[Features, float]:
        variant = self._idle.get()
        try:
            if not self._checked:
                variant, self._checked = self._agreeing_with_cpu(variant, batch), True
            start = time.perf_counter()
            features = self._forward_within_memory(variant, batch)
            return features, (time.perf_counter() - start) / self._workers
        finally:
            self._idle.put(variant)

    def _agreeing_with_cpu(self, fastest: _Variant, batch: list[Pixels]) -> _Variant:
        """`fastest` or else the plain network, on the device. All of the batch runs: kernels go by shape."""
        rows, plain = compared_rows(len(batch)), self._plain
        plain.module.cpu()
        expected = Features.join([self._forward(plain, [batch[row]], _CPU, "float32") for row in rows])

        def mismatch_of(variant: _Variant) -> float | None:
            move(variant.module, self._device)
            return mismatch(self._forward_within_memory(variant, batch).take(rows), expected, self._dtype)

        if fastest.module is not plain.module:
            try:
                if (difference := mismatch_of(fastest)) is None:
                    return fastest
                log.debug("The tuned model is not used: it differs from the CPU's by %.2g.", difference)
            except Exception as error:  # the plain one may need no kernel that the device lacks
                log.debug("The tuned model is not used: %s", error)
            fastest.module.cpu()  # makes room for the plain one
        if (difference := mismatch_of(plain)) is not None:
            raise DeviceMismatchError(self._name, self.device_name, self._dtype, difference)
        return plain

    def _forward_within_memory(self, variant: _Variant, batch: list[Pixels]) -> Features:
        done: list[Features] = []
        while batch:
            size = min(self._batch_size, len(batch))
            try:
                done.append(self._forward(variant, batch[:size], self._device, self._dtype))
            except Exception as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
                self._batch_size = size // 2
                log.info("Out of memory; going on with batches of %d.", self._batch_size)
            else:
                batch = batch[size:]
                continue
            free_memory(self._device)  # only now: the error held the failed pass's tensors
        return Features.join(done)

    def _forward(self, variant: _Variant, pixels: list[Pixels], device: torch.device, dtype: str) -> Features:
        # Laid out on the host, so that a device never sees a layout that it cannot take.
        batch = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2)
        batch = batch.contiguous(memory_format=variant.layout)
        pinned = device.type == "cuda"
        # Bytes cross to the device, a quarter of what floats would take.
        batch = (batch.pin_memory() if pinned else batch).to(device, non_blocking=pinned)
        batch = (batch.float() / 255 - self._mean.to(device)) / self._std.to(device)
        with torch.inference_mode(), ExitStack() as stack:
            if dtype != "float32":
                stack.enter_context(torch.autocast(device.type, getattr(torch, dtype)))
            penultimate, logits = variant.module(batch)
        return Features(_to_array(penultimate), None if logits is None else _to_array(logits))


def _to_array(tensor: torch.Tensor) -> NDArray[np.float32]:
    return tensor.float().cpu().numpy()


def _sharing_weights(module: nn.Module) -> nn.Module:
    """A replica for another thread: a forward pass may keep state on its modules."""
    return copy.deepcopy(
        module, {id(tensor): tensor for tensor in chain(module.parameters(), module.buffers())}
    )
