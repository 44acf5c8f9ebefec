"""The forms in which a trained model can be saved, each checked in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import save_file

from rest_repro.saved._head import find_features, set_classifier
from rest_repro.saved._manifest import HEAD, MODEL_FOLDER, FeatureSource, Manifest
from rest_repro.saved._model import TrainedModel
from rest_repro.saved._open import cause
from rest_repro.saved._rebuild import Rebuilt, backbones, classifiers
from rest_repro.saved._reference import Reference


@dataclass(frozen=True)
class Form:
    trained: TrainedModel
    reference: Reference
    rebuilt: Rebuilt
    separate_head: FeatureSource | None

    @property
    def manifest(self) -> Manifest:
        return Manifest(
            format_version=MODEL_FOLDER.version,
            task=self.trained.task,
            library=self.rebuilt.module.library,
            output_names=tuple(map(str, self.trained.output_names)),
            preprocessing=self.trained.preprocessing,
            calibrated=self.trained.task != "regression",
            licence=self.trained.licence,
            separate_head=self.separate_head,
            interpolate_pos_encoding=bool(self.rebuilt.module.options),
        )

    def write(self, folder: Path) -> None:
        self.rebuilt.write(folder)
        if self.separate_head:
            save_file({"weight": self.reference.weight, "bias": self.reference.bias}, folder / HEAD)


def forms(trained: TrainedModel, causes: list[str]) -> Iterator[Form]:
    """Those that give the trained model's outputs, the plainest first. `causes` gains why others do not."""
    reference = Reference.of(trained)
    if not reference.outputs.isfinite().all():
        causes.append("its outputs are not finite")
        return
    for builders, separate in ((classifiers, False), (backbones, True)):
        for build in builders(trained):
            try:
                rebuilt = build()
                source = find_features(rebuilt.module, reference) if separate else None
                works = source is not None if separate else set_classifier(rebuilt.module, reference)
            except MemoryError:
                raise
            except Exception as error:  # whatever the library's own code raises
                causes.append(f"its library cannot rebuild it ({cause(error)})")
                continue
            if works:
                yield Form(trained, reference, rebuilt, source)
            else:
                causes.append("rebuilt by its library, it does not give the features that were ranked")
            del rebuilt  # before the next is built
