"""`rest-predict`. It imports nothing slow before its arguments are checked."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext, redirect_stdout
from pathlib import Path
from typing import IO

from tqdm import tqdm

from rest_repro._console import short_errors, show_status
from rest_repro._errors import InputError, RestError
from rest_repro._option import declared
from rest_repro._options import EmbedOptions, ReadOptions
from rest_repro.predict._destination import destination
from rest_repro.predict._load import check_model_folder, is_model_folder, load_model
from rest_repro.predict.arguments import Parser

_EPILOG = """The columns are path, predicted, confidence, and each class's or label's probability.
An unreadable image is named on stderr, and its row has only its path.

examples:
  rest-predict model/ ~/new-photos --out predictions.csv
  rest-predict model/ photo.jpg
  rest-predict model/ labels.csv --split test
"""


def make_parser() -> Parser:
    parser = Parser(
        prog="rest-predict",
        usage="rest-predict MODEL IMAGES [options]",
        description="Predict with a model that rest-rank saved, and write a row of CSV for each image.",
        epilog=_EPILOG,
    )
    helps = {name: one.help for group in (ReadOptions, EmbedOptions) for name, _, one in declared(group)}
    add = parser.add_argument
    add("model", metavar="MODEL", help="The folder that rest-rank --save-model wrote.")
    add("images", metavar="IMAGES", help="A folder, a table of paths, a NumPy file, hf:NAME or one image.")
    add("--out", metavar="FILE", help="The CSV file to write (default: standard output).")
    add("--split", metavar="NAME", help="Only this split, such as test (default: every image).")
    add("--path-column", metavar="C", help=helps["path_column"])
    add("--exclude", metavar="GLOB", nargs="+", action="extend", help=helps["exclude"])
    add("--device", metavar="D", default="auto", help=helps["device"])
    add("--traceback", action="store_true", help="Show the whole traceback of an error.")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    options = make_parser().read(argv, remedy="For several images, give their folder or a table")
    show_status()
    with short_errors(traceback=options.traceback):
        model, images = _path(options.model), _path(options.images)
        if is_model_folder(images) and not is_model_folder(model):
            command = shlex.join(["rest-predict", options.images, options.model])
            raise InputError(f"The model comes first: {command}")
        check_model_folder(model)
        # The usual words for these two speak of a ranking's cache and samples.
        try:
            with destination(None if options.out in (None, "-") else _path(options.out), images) as file:
                _predict(model, options, file)
        except KeyboardInterrupt:
            print("\nInterrupted.", file=sys.stderr)
            raise SystemExit(130) from None
        except MemoryError as error:
            raise RestError("Out of memory. Close other programs, or use a smaller model.") from error


def _path(given: str) -> Path:
    return Path(os.path.expanduser(given))  # noqa: PTH111 (pathlib raises on ~draft.jpg)


def _predict(model: Path, options: argparse.Namespace, file: IO[bytes]) -> None:
    from rest_repro.inputs import every_image
    from rest_repro.results import write_csv

    with redirect_stdout(sys.stderr):  # whatever a library prints is no part of the CSV
        stream = every_image(
            options.images, split=options.split, path_column=options.path_column, exclude=options.exclude
        )
        with closing(load_model(model, device=options.device).frames(stream)) as frames:
            for number, frame in enumerate(frames):
                with tqdm.external_write_mode() if file.isatty() else nullcontext():  # clears the bar
                    write_csv(frame, file, header=number == 0)
                    file.flush()
