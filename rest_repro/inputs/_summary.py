"""What was understood of a set of images, for the user to check before any model loads."""

from dataclasses import dataclass
from typing import Any

from rest_repro._options import Task
from rest_repro.inputs._image_set import ImageSet, counted, some

_NAMED_CLASSES = 8


@dataclass(frozen=True)
class DataSummary:
    task: Task
    images: int  # that may be sampled
    test_images: int | None  # in the user's own labelled test or validation split
    classes: dict[str, int] | None  # the number of images of each class or label
    groups: int | None
    notes: list[str]
    name: str
    split: str
    unlabelled: int
    label_columns: list[str]
    range: tuple[float, float] | None  # of the regression targets

    def as_json(self) -> dict[str, Any]:
        """The `data` of `--json`."""
        return {
            key: getattr(self, key) for key in ("task", "images", "test_images", "classes", "groups", "notes")
        }

    def lines(self) -> list[str]:
        """The images, the task, the groups, and then the notes."""
        split = "" if self.split == "all" else f" of the split {self.split}"
        test = f", and {counted(self.test_images, 'test image')}" if self.test_images else ""
        lines = [f"Read '{self.name}': {counted(self.images, 'image')}{split}{test}.", self._task_line()]
        if self.unlabelled and self.task != "none":
            lines.append(
                f"Unlabelled: {counted(self.unlabelled, 'image')}, used only by the label-free metrics."
            )
        if self.groups:
            lines.append(f"Groups: {self.groups:,}.")
        return lines + self.notes

    def _task_line(self) -> str:
        columns = some((f"'{column}'" for column in self.label_columns), _NAMED_CLASSES)
        task = f"Task: {self.task}" + (f", from {columns}" if columns else "")
        if self.range:
            return f"{task}. Targets from {self.range[0]:.4g} to {self.range[1]:.4g}."
        if self.classes is None:
            return "Task: none, since no labels were read."
        kind = ("label", "labels") if self.task == "multilabel" else ("class", "classes")
        sizes = some((f"{name} ({size:,})" for name, size in self.classes.items()), _NAMED_CLASSES)
        return f"{task}. {counted(len(self.classes), *kind)}: {sizes}."


def summarise(images: ImageSet) -> DataSummary:
    """Of a sample, this speaks of the whole set that it came from."""
    description = images.description
    # That of embeddings in format version 1 has no counts.
    facts = description if "task" in description else {**images.annotations.counts(), **description}
    return DataSummary(
        task=facts["task"],
        images=facts["images"],
        test_images=facts.get("test_images"),
        classes=facts["sizes"],
        groups=facts["groups"],
        notes=list(images.notes),
        name=images.name,
        split=facts.get("split", "all"),
        unlabelled=facts["images"] - description.get("labelled", facts["images"]),
        label_columns=facts.get("label_columns", []),
        range=facts["range"] and tuple(facts["range"]),
    )
