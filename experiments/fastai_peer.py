"""What fastai's own way of fine-tuning reaches in so many CPU seconds. bench_finetune.py runs it.

python experiments/fastai_peer.py SET SECONDS PREDICTIONS.csv

fastai is not among our dependencies: `make bench` puts it in a folder of its own, on PYTHONPATH.
"""

import sys
import time
from pathlib import Path

import pandas as pd
from fastai.vision.all import (
    CategoryBlock,
    DataBlock,
    ImageBlock,
    Learner,
    Resize,
    aug_transforms,
    get_image_files,
    parent_label,
    set_seed,
    vision_learner,
)

ARCHITECTURE = "resnet34.tv_in1k"  # the weights of fastai's tutorial
BATCH_SIZE = 16  # the default of 64 would leave two to four steps in an epoch
FINDER_STEPS = 100  # fastai's default


def main(folder: Path, seconds: float, out: Path) -> None:
    set_seed(0)
    block = DataBlock(
        blocks=(ImageBlock, CategoryBlock),
        get_items=get_image_files,
        get_y=parent_label,
        # Nothing is chosen on validation images, so it learns from all, as we do.
        splitter=lambda images: (list(range(len(images))), [0]),
        item_tfms=Resize(224),
        batch_tfms=aug_transforms(),
    )
    # Without workers, whose CPU time would not be counted.
    batches = block.dataloaders(folder / "train", bs=BATCH_SIZE, num_workers=0)
    learner = vision_learner(batches, ARCHITECTURE, path=out.parent)
    with learner.no_bar(), learner.no_logging():
        rate = learner.lr_find(num_it=FINDER_STEPS, show_plot=False).valley
        epochs = max(1, round((seconds - time.process_time()) / _epoch_seconds(learner)) - 1)
        learner.fine_tune(epochs, rate)
        spent, paths = time.process_time(), get_image_files(folder / "test")
        probabilities, _ = learner.get_preds(dl=batches.test_dl(paths, num_workers=0))
    names = [path.relative_to(folder).as_posix() for path in paths]
    predicted = [batches.vocab[int(row.argmax())] for row in probabilities]
    pd.DataFrame({"path": names, "predicted": predicted}).to_csv(out, index=False)
    print(f"fastai: learning rate {rate:.2g}, 1 + {epochs} epochs, {spent:.0f} CPU seconds of {seconds:.0f}")


def _epoch_seconds(learner: Learner) -> float:
    """Of the unfrozen network, from one batch. The network is left as it was."""
    learner.unfreeze()
    learner.model.eval()
    for _ in range(2):  # the first pass allocates
        start = time.process_time()
        learner.model(learner.dls.train.one_batch()[0]).sum().backward()
    learner.model.zero_grad()
    return (time.process_time() - start) * len(learner.dls.train)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3]))
