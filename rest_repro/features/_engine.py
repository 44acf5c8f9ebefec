"""Run one network over a stream of images, as fast as the device allows."""

import copy
import queue
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from rest_repro._progress import log
from rest_repro._records import Features, Geometry
from rest_repro.features._device import device_name, is_emulated
from rest_repro.features._execution import exact_float32
from rest_repro.features._threads import map_ahead
from rest_repro.features._tuning import cpu_batch_size, tuned

# On a CPU, workers with batches of their own need not wait for each other.
_MOST_CPU_WORKERS = 8
_ACCELERATOR_BATCH = 128

Pixels = NDArray[np.uint8]


class Runnable(Protocol):
    """What the engine needs of a network."""

    @property
    def module(self) -> nn.Module: ...  # normalised NCHW batch -> (activations, logits or None)
    @property
    def mean(self) -> tuple[float, float, float]: ...
    @property
    def std(self) -> tuple[float, float, float]: ...


class Engine:
    def __init__(self, network: Runnable, geometry: Geometry, device: torch.device, dtype: str) -> None:
        on_cpu = device.type == "cpu"
        self.device_name = device_name(device)
        self._device = device
        self._dtype: torch.dtype = getattr(torch, dtype)
        self._half = self._dtype != torch.float32
        if is_emulated(device, self._dtype):
            log.warning("This processor only emulates %s, so float32 would be several times faster.", dtype)
        self._batch_size = cpu_batch_size(network.module) if on_cpu else _ACCELERATOR_BATCH
        cpu_batch = self._batch_size if on_cpu and not self._half else None
        module, self._layout = tuned(network.module, geometry.size, cpu_batch=cpu_batch)
        module.to(device)
        self._mean = torch.tensor(network.mean, device=device).view(1, 3, 1, 1)
        self._std = torch.tensor(network.std, device=device).view(1, 3, 1, 1)
        self._workers = min(torch.get_num_threads(), _MOST_CPU_WORKERS) if on_cpu else 1
        self._idle: queue.SimpleQueue[nn.Module] = queue.SimpleQueue()
        for replica in (module, *(_sharing_weights(module) for _ in range(self._workers - 1))):
            self._idle.put(replica)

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
            if self._device.type == "cuda" and not self._half:
                stack.enter_context(exact_float32())
            stack.callback(torch.set_num_threads, threads)
            torch.set_num_threads(max(1, threads // self._workers))
            yield

    def _timed(self, batch: list[Pixels]) -> tuple[Features, float]:
        module = self._idle.get()
        try:
            start = time.perf_counter()
            features = self._forward_within_memory(module, np.stack(batch))
            return features, (time.perf_counter() - start) / self._workers
        finally:
            self._idle.put(module)

    def _forward_within_memory(self, module: nn.Module, pixels: Pixels) -> Features:
        done: list[Features] = []
        while len(pixels):
            size = min(self._batch_size, len(pixels))
            try:
                done.append(self._forward(module, pixels[:size]))
                pixels = pixels[size:]
            except RuntimeError as error:
                if size == 1 or not _out_of_memory(error):
                    raise
                self._batch_size = size // 2
                log.info("Out of memory; going on with batches of %d.", self._batch_size)
        return Features.join(done)

    def _forward(self, module: nn.Module, pixels: Pixels) -> Features:
        batch = torch.from_numpy(pixels)
        pinned = self._device.type == "cuda"
        # Bytes cross to the device, a quarter of what floats would take.
        batch = (batch.pin_memory() if pinned else batch).to(self._device, non_blocking=pinned)
        batch = (batch.permute(0, 3, 1, 2).float() / 255 - self._mean) / self._std
        with torch.inference_mode(), ExitStack() as stack:
            if self._half:
                stack.enter_context(torch.autocast(self._device.type, self._dtype))
            penultimate, logits = module(batch.contiguous(memory_format=self._layout))
        return Features(_to_array(penultimate), None if logits is None else _to_array(logits))


def _to_array(tensor: torch.Tensor) -> NDArray[np.float32]:
    return tensor.float().cpu().numpy()


def _out_of_memory(error: RuntimeError) -> bool:
    # Only CUDA has an exception class for it.
    return any(words in str(error) for words in ("out of memory", "allocate memory"))


def _sharing_weights(module: nn.Module) -> nn.Module:
    """A replica for another thread: a forward pass may keep state on its modules."""
    return copy.deepcopy(
        module, {id(tensor): tensor for tensor in chain(module.parameters(), module.buffers())}
    )
