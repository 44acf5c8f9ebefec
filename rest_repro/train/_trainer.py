"""The training loop. Every run starts from the pretrained weights, or resumes from its checkpoint."""

import io
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from rest_repro import models
from rest_repro._errors import RestError
from rest_repro._options import Task
from rest_repro._progress import log, progress
from rest_repro._records import Geometry
from rest_repro._store import Store
from rest_repro.features import Execution, ModelError, exact_float32, free_memory, is_out_of_memory
from rest_repro.inputs import ImageSet
from rest_repro.metrics import Measure
from rest_repro.train._batches import BatchLoader, Pixels
from rest_repro.train._classifier import Classifier
from rest_repro.train._config import Hyperparameters, TruthConfig
from rest_repro.train._labelled import Targets, labels_of, target_matrix
from rest_repro.train._model import load_pretrained
from rest_repro.train._recipes import RECIPES, is_getting_worse
from rest_repro.train._rehearsal import rehearse
from rest_repro.train._run import SLOWER, Run
from rest_repro.train._start import StartingHead, starting_head
from rest_repro.train._symmetry import TESTED_IMAGES, Flip, symmetries_of, with_flips

_STARTING_IMAGES = 2000  # are enough for the starting head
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
        measure: Measure,
        execution: Execution,
        loader: BatchLoader,
        preprocess: str = "crop",
    ) -> None:
        self._name, self._config, self._measure = spec.name, config, measure
        self._recipe, self._short = RECIPES[config.recipe], config.recipe == "short"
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
            self._rehearsal = rehearse(spec.name, self.network, self._geometry.size, self._device)
        # SFDA's batch normalisation must see the whole batch.
        self._at_once = (self._short and self._rehearsal.at_once) or config.batch_size

    def fit(self, run: Run, checkpoint: str | None) -> Classifier | None:
        """The trained network, or None if it diverged. `checkpoint` is a cache key."""
        deadline = time.monotonic() + run.seconds
        with self._torch_settings():
            weights = self._measure.image_weights(labels_of(run.train), run.sampling_weights)
            start, flips = self._prepare(run, weights) if self._short else (None, [])
            train = partial(self._train, run, weights, flips, checkpoint, deadline)
            if train(model := self._new(run, start)):
                return model
            if not self._short or time.monotonic() >= deadline:
                return None
            log.info("%s was getting worse, so it begins again with a lower learning rate.", self._name)
            if checkpoint:
                self._store.delete(checkpoint)
            model = self._new(run, start)
            model.slowed = True
            return model if train(model) else None

    def outputs(self, model: Classifier, images: ImageSet, title: str) -> NDArray[Any]:
        """Features under the short recipe, whose head is fitted afterwards, and else logits."""
        model.to(self._device).eval()
        function, parts = model.features if self._short else model, []
        with (
            self._torch_settings(),
            closing(self._loader.centred(images, self._geometry, self._config.batch_size)) as batches,
            progress(title, len(images), "image") as bar,
        ):
            for pixels in batches:
                parts.append(self._evaluate(function, pixels))
                bar.update(len(pixels))
        if self._short:
            return np.concatenate(parts)
        return np.concatenate(parts, dtype=np.float64) * model.scale + model.offset

    def keep(self, checkpoint: str, model: Classifier) -> None:
        """Store a finished model, which `fit` then returns without training."""
        self._save(checkpoint, model, None)

    def _prepare(self, run: Run, weights: NDArray[np.float64]) -> tuple[StartingHead, list[Flip]]:
        """What the short recipe reads from the pretrained network."""
        rows = np.random.default_rng(0).permutation(len(run.train))[:_STARTING_IMAGES]
        images, pretrained = run.train.take(rows.tolist()), self._new(run, None).eval()
        features = self.outputs(pretrained, images, run.title) if run.features is None else run.features[rows]
        head = starting_head(features, target_matrix(images), self._measure.task, weights[rows])
        # Drawn by weight, or a flip that changes the label of a rare class would go unseen.
        turns = np.arange(1, len(rows) + 1) / weights[rows]
        few = images.take(np.argsort(turns, kind="stable")[:TESTED_IMAGES].tolist())
        (pixels,) = self._loader.centred(few, self._geometry, len(few))
        return head, symmetries_of(pixels, target_matrix(few), partial(self._evaluate, pretrained.features))

    def _new(self, run: Run, start: StartingHead | None) -> Classifier:
        self._seed(run.hyperparameters, 0)
        targets, rehearsal = target_matrix(run.train), self._rehearsal
        model = Classifier(self.network, rehearsal.width, targets.shape[1], rehearsal.layout, start)
        if self._measure.task == "regression":
            model.offset, model.scale = float(targets.mean()), float(targets.std()) or 1.0
        return model.to(self._device)

    def _train(
        self,
        run: Run,
        weights: NDArray[np.float64],
        flips: Sequence[Flip],
        checkpoint: str | None,
        deadline: float,
        model: Classifier,
    ) -> bool:
        settings, recipe = run.hyperparameters, self._recipe
        saved = self._restore(checkpoint, model)
        rate = settings.learning_rate / SLOWER if model.slowed else settings.learning_rate
        optimiser = recipe.optimiser(model, replace(settings, learning_rate=rate))
        peaks = [group["lr"] for group in optimiser.param_groups]
        if saved:
            optimiser.load_state_dict(saved)
        steps, seed = range(len(model.losses), settings.steps), (settings.seed, settings.repeat)
        order = recipe.order(weights, settings.steps, min(settings.batch_size, len(weights)), seed)
        augment = with_flips(recipe.augment, flips)
        batches = self._loader.augmented(run.train, augment, self._geometry, order, steps, seed)
        model.train()
        began = time.monotonic()
        due = began + self._config.checkpoint_seconds
        with closing(batches), progress(run.title, len(steps), "step") as bar:
            for step, (pixels, targets) in zip(steps, batches, strict=True):
                # Where the steps are slower than planned, the clock drives the schedule to its end.
                place = max(step, settings.steps * (time.monotonic() - began) / max(deadline - began, 1e-9))
                if place >= settings.steps and model.losses:
                    break
                # With dropout seeded by the step, a checkpoint needs no generator's state.
                self._seed(settings, step + 1)
                for group, peak in zip(optimiser.param_groups, peaks, strict=True):
                    group["lr"] = peak * recipe.share_of_peak(min(place, settings.steps), settings.steps)
                loss = self._within_memory(partial(self._backward, model, pixels, targets))
                optimiser.step()
                model.losses.append(loss)
                if not math.isfinite(loss) or (
                    model.start and is_getting_worse(model.losses, model.start.loss_at_chance)
                ):
                    return False
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
                bar.update()
                if checkpoint and time.monotonic() >= due:
                    self._save(checkpoint, model, optimiser)
                    due = time.monotonic() + self._config.checkpoint_seconds
        model.zero_grad()  # the gradients are as large as the weights
        return True

    def _backward(self, model: Classifier, pixels: Pixels, targets: Targets) -> float:
        standardised = (targets - model.offset) / model.scale
        if model.start and self._measure.task == "regression":
            standardised -= standardised.mean()  # as the features are
        model.zero_grad()
        with self._autocast():
            logits = model(self._on_device(pixels), self._at_once if self._short else None)
        loss = _LOSSES[self._measure.task](logits.float(), self._on_device(standardised.astype(np.float32)))
        loss.backward()
        return loss.item()

    @torch.no_grad()
    def _evaluate(self, function: Callable[[Tensor], Tensor], pixels: Pixels) -> NDArray[np.float32]:
        def in_parts() -> NDArray[np.float32]:
            parts = self._on_device(pixels).split(min(self._at_once, self._config.batch_size))
            return np.concatenate([function(part).float().cpu().numpy() for part in parts])

        with self._autocast():
            return self._within_memory(in_parts)

    def _within_memory(self, work: Callable[[], Any]) -> Any:
        """Halve the images that pass at once until they fit. The short recipe's result stays the same."""
        while True:
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                if not (self._short and self._at_once > 1 and is_out_of_memory(error)):
                    raise
            self._at_once = max(1, min(self._at_once, self._config.batch_size) // 2)
            log.info("Out of memory; going on with %d images at once.", self._at_once)
            free_memory(self._device)

    def _autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self._device.type, torch.bfloat16) if self._half else nullcontext()

    def _on_device(self, array: NDArray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def _save(self, checkpoint: str, model: Classifier, optimiser: torch.optim.Optimizer | None) -> None:
        buffer = io.BytesIO()
        momenta = optimiser and optimiser.state_dict()
        state = {"model": model.state_dict(), "optimiser": momenta, "losses": model.losses}
        torch.save(state | {"slowed": model.slowed}, buffer)
        self._store.write(checkpoint, None, {"state": np.frombuffer(buffer.getbuffer(), np.uint8)})

    def _restore(self, checkpoint: str | None, model: Classifier) -> dict[str, Any] | None:
        """Load the run's checkpoint, if it has an intact one. Returns its optimiser's state."""
        saved = self._store.read(checkpoint) if checkpoint else None
        if saved is None:
            return None
        state = torch.load(io.BytesIO(saved.arrays["state"].tobytes()), map_location="cpu", weights_only=True)
        model.load_state_dict(state["model"])
        model.losses, model.slowed = state["losses"], state["slowed"]
        return state["optimiser"]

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
        """Only Hydra runs SFDA's recipe or sets an image size, so only those remedies name its keys."""
        if is_out_of_memory(error):
            lower = "a smaller input size" if self._short else "a lower truth.batch_size"
            return ModelError(f"{self._name} ran out of memory in training. Use half precision, or {lower}.")
        (height, width), cause = self._geometry.size, str(error).partition("\n")[0]
        remedy = " Try truth.image_size=null." if self._config.image_size else ""
        return ModelError(f"{self._name} cannot be trained on {height}x{width} images ({cause}).{remedy}")
