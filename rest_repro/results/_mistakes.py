"""What the recommended model gets wrong, as the manifest stores it. It is small however large the set is."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class LabelFigures:
    """One class, or one label of a multi-label task at its threshold of 0.5. In percent."""

    name: str
    images: int  # that truly have it
    precision: float | None  # None where it is never predicted
    recall: float | None  # None where no image has it


@dataclass(frozen=True)
class Confusion:
    """One cell of the confusion matrix that is not empty."""

    label: str
    predicted: str
    images: int


@dataclass(frozen=True)
class Example:
    """One image. A multi-label task's labels are joined by semicolons, and numbers are formatted."""

    path: str
    split: str  # "train", "test", or for a fine-tuned model "validation"
    label: str
    predicted: str
    confidence: float | None  # in 0..1; None for a regression
    picture: str | None  # a JPEG file in base64, at most 112 pixels a side; None where there are no pixels


@dataclass(frozen=True)
class Mistakes:
    model: str
    # What the figures and the matrix count: the "test" images less the copies of training images, or else the
    # "train" images by their out-of-fold predictions, or a fine-tuned model's "validation" images.
    split: str
    images: int
    wrong: int | None  # of those; None for a regression
    labels: list[LabelFigures] = field(default_factory=list)  # every class or label, the lowest F1 first
    confusions: list[Confusion] = field(default_factory=list)  # for classes, with the diagonal; largest first
    mean_error: float | None = None  # a regression's mean absolute error, in the labels' units
    # Of both splits: the most confident mistakes, or a regression's largest errors.
    examples: list[Example] = field(default_factory=list)
    # A few sets of copies or near-copies whose labels differ, and how many such sets there are.
    conflicts: list[list[Example]] = field(default_factory=list)
    conflict_count: int = 0
    # Where the images are a sample of so many. Precision, recall and the mean error then stand for them all.
    sampled_from: int | None = None
