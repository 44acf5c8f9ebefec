"""The training loop. Every run starts from the pretrained weights, or resumes from its checkpoint."""

import io
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from rest_repro import models
from rest_repro._errors import RestError
from rest_repro._options import Task
from rest_repro._progress import progress
from rest_repro._records import Geometry, LinearHead
from rest_repro._store import Store
from rest_repro.features import Execution, ModelError, exact_float32
from rest_repro.inputs import ImageSet
from rest_repro.train._batches import BatchLoader
from rest_repro.train._classifier import Classifier
from rest_repro.train._config import Hyperparameters, TruthConfig
from rest_repro.train._labelled import target_matrix
from rest_repro.train._model import load_pretrained
from rest_repro.train._recipes import RECIPES

_LOSSES: dict[Task, Callable[[Tensor, Tensor], Tensor]] = {
    "classification": functional.cross_entropy,
    "multilabel": functional.binary_cross_entropy_with_logits,
    "regression": functional.mse_loss,
}


class Trainer:
    def __init__(
        self,
        spec: models.ModelSpec,
        weights: models.Weights,
        config: TruthConfig,
        task: Task,
        execution: Execution,
        loader: BatchLoader,
        preprocess: str = "crop",
    ) -> None:
        self._name, self._config, self._task = spec.name, config, task
        self._recipe = RECIPES[config.recipe]
        self._store, self._loader = Store("truth", execution.cache), loader
        # Half precision is bfloat16 on every device: with float32's range, gradients need no scaling.
        self._half = execution.precision != "float32"
        self._device = execution.torch_device()
        self.device_name = execution.device_name()
        if self._device.type == "cuda" and self._device.index is None:
            self._device = torch.device("cuda", torch.cuda.current_device())
        side = config.image_size
        # A transformer's position embeddings are resized to the size that it is loaded for.
        self.network = load_pretrained(spec, weights, side if spec.published else None)
        self._geometry = (
            Geometry((side, side), side, "bicubic") if side else self.network.geometry(preprocess)
        )
        with self._torch_settings():
            self._width, self._layout = self._width_and_layout()

    def fit(
        self, run: Hyperparameters, train: ImageSet, checkpoint: str, title: str, head: LinearHead | None
    ) -> Classifier | None:
        """The trained network, or None if it diverged. `checkpoint` is a cache key."""
        with self._torch_settings():
            model = self._start(run, train, head)
            return model if self._train(model, run, train, checkpoint, title) else None

    def _start(self, run: Hyperparameters, train: ImageSet, head: LinearHead | None) -> Classifier:
        self._seed(run, 0)
        targets = target_matrix(train)
        model = Classifier(self.network, self._width, targets.shape[1], self._layout)
        if self._task == "regression":
            model.offset, model.scale = float(targets.mean()), float(targets.std()) or 1.0
        if head:
            model.set_head(head)
        return model.to(self._device)

    def _train(
        self, model: Classifier, run: Hyperparameters, train: ImageSet, checkpoint: str, title: str
    ) -> bool:
        first = train.take(range(min(run.batch_size, len(train))))
        (pixels,) = self._loader.centred(first, self._geometry, len(first))
        optimiser = self._recipe.optimiser(model, run, self._on_device(pixels))
        peaks = [group["lr"] for group in optimiser.param_groups]
        steps = range(self._restore(checkpoint, model, optimiser), run.steps)
        model.train()
        due = time.monotonic() + self._config.checkpoint_seconds
        batches = self._loader.augmented(
            train, self._recipe.augment, self._geometry, run.batch_size, steps, (run.seed, run.repeat)
        )
        with closing(batches), progress(title, len(steps), "step") as bar:
            for step, (pixels, targets) in zip(steps, batches, strict=True):
                # With dropout seeded by the step, a checkpoint needs no generator's state.
                self._seed(run, step + 1)
                for group, peak in zip(optimiser.param_groups, peaks, strict=True):
                    group["lr"] = peak * self._recipe.share_of_peak(step, run.steps)
                standardised = (targets - model.offset) / model.scale
                loss = _LOSSES[self._task](
                    self._forward(model, pixels), self._on_device(standardised.astype(np.float32))
                )
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                if not math.isfinite(value := loss.item()):
                    return False
                model.losses.append(value)
                bar.set_postfix(loss=f"{value:.3f}", refresh=False)
                bar.update()
                if time.monotonic() >= due:
                    self._save(checkpoint, model, optimiser)
                    due = time.monotonic() + self._config.checkpoint_seconds
        return True

    def predict(self, model: Classifier, images: ImageSet, title: str) -> NDArray[np.float64]:
        model.eval()
        logits = []
        with (
            self._torch_settings(),
            torch.no_grad(),
            closing(self._loader.centred(images, self._geometry, self._config.batch_size)) as batches,
            progress(title, len(images), "image") as bar,
        ):
            for pixels in batches:
                logits.append(self._forward(model, pixels).cpu().numpy())
                bar.update(len(pixels))
        return np.concatenate(logits, dtype=np.float64) * model.scale + model.offset

    def _forward(self, model: Classifier, pixels: NDArray[np.uint8]) -> Tensor:
        with ExitStack() as stack:
            if self._half:
                stack.enter_context(torch.autocast(self._device.type, torch.bfloat16))
            return model(self._on_device(pixels)).float()

    def _on_device(self, array: NDArray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def keep(self, checkpoint: str, model: Classifier) -> None:
        """Store a finished model, which `fit` then returns without training."""
        self._save(checkpoint, model, None)

    def _save(self, checkpoint: str, model: Classifier, optimiser: torch.optim.Optimizer | None) -> None:
        buffer = io.BytesIO()
        momenta = optimiser and optimiser.state_dict()
        state = {"model": model.state_dict(), "optimiser": momenta, "losses": model.losses}
        torch.save(state, buffer)
        self._store.write(checkpoint, None, {"state": np.frombuffer(buffer.getbuffer(), np.uint8)})

    def _restore(self, checkpoint: str, model: Classifier, optimiser: torch.optim.Optimizer) -> int:
        """Load the run's checkpoint, if it has an intact one. Returns the steps already taken."""
        saved = self._store.read(checkpoint)
        if saved is None:
            return 0
        state = torch.load(io.BytesIO(saved.arrays["state"].tobytes()), map_location="cpu", weights_only=True)
        model.load_state_dict(state["model"])
        if state["optimiser"]:
            optimiser.load_state_dict(state["optimiser"])
        model.losses = state["losses"]
        return len(model.losses)

    def _width_and_layout(self) -> tuple[int, torch.memory_format]:
        """The width of the features, and the quickest memory layout that the network can train in."""
        # A transformer's patch embedding is a convolution, but gains nothing.
        if sum(isinstance(layer, nn.Conv2d) for layer in self.network.module.modules()) > 1:
            with suppress(RuntimeError):  # such as a `view` of the feature maps
                return self._try_layout(torch.channels_last), torch.channels_last
        return self._try_layout(torch.contiguous_format), torch.contiguous_format

    def _try_layout(self, layout: torch.memory_format) -> int:
        model = Classifier(self.network, 1, 1, layout).to(self._device).train()
        features = model.features(self._on_device(np.zeros((2, *self._geometry.size, 3), np.uint8)))
        if not features.requires_grad:
            raise ModelError(f"No gradient reaches the layers of {self._name}. Use truth=probe for it.")
        features.sum().backward()
        return features.shape[1]

    def _seed(self, run: Hyperparameters, step: int) -> None:
        """Seed this device's generators only: `torch.manual_seed` would also reset the other devices'."""
        seed = int(np.random.SeedSequence([run.seed, run.repeat, 3, step]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self._device.type == "cuda":
            torch.cuda.default_generators[self._device.index].manual_seed(seed)
        elif self._device.type == "mps":
            torch.mps.manual_seed(seed)

    @contextmanager
    def _torch_settings(self) -> Iterator[None]:
        """Enable gradients, preserve the caller's random state, and turn failures into `ModelError`."""
        kind = self._device.type
        with ExitStack() as stack:
            if kind == "cpu":
                stack.enter_context(torch.random.fork_rng(devices=[]))
            else:
                stack.enter_context(torch.random.fork_rng([self._device.index or 0], device_type=kind))
            if kind == "cuda":
                stack.enter_context(exact_float32(deterministic=True))
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            try:
                yield
            except RestError:
                raise
            except (RuntimeError, ValueError, AssertionError, MemoryError) as error:
                raise self._failure(error) from error

    def _failure(self, error: Exception) -> ModelError:
        cause = str(error).partition("\n")[0]
        if isinstance(error, MemoryError) or "out of memory" in cause or "allocate memory" in cause:
            return ModelError(
                f"{self._name} ran out of memory. Lower truth.batch_size, or use precision=half."
            )
        height, width = self._geometry.size
        remedy = "Try truth.image_size=null." if self._config.image_size else "Use truth=probe for it."
        return ModelError(f"{self._name} cannot be trained on {height}x{width} images ({cause}). {remedy}")
