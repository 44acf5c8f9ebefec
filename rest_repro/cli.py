"""`rest-rank`. Plain arguments, because Hydra's grammar rejects ordinary paths like `epoch=3.ckpt`."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from rest_repro._console import new_output_folder, short_errors, show_status
from rest_repro._errors import unknown_name

if TYPE_CHECKING:
    from rest_repro.api import Plan

_EXAMPLES = """examples:
  rest-rank ~/photos
  rest-rank ~/photos --finetune 2 --save-model model/
  rest-rank ~/photos --search --budget 10m --max-latency 30ms
  rest-rank labels.xlsx --label-column grade --group-column patient --dry-run
  rest-rank labels.csv --models 'timm:convnext_t*' facebook/dinov2-small
  rest-rank ~/photos --models small timm:resnet18@runs/epoch=3.ckpt --metrics logme rest
  rest-rank ~/photos --save-embeddings features/ && rest-rank features/ --metrics all
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(
            2, f"error: {message.rstrip('.?')}{'?' if message.endswith('?') else '.'} See rest-rank --help.\n"
        )


def _count_or_all(text: str) -> int | None:
    if text != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number or 'all', got '{text}'")
    return None if text == "all" else int(text)


def _parser() -> _Parser:
    parser = _Parser(
        prog="rest-rank",
        usage="rest-rank IMAGES [options]",
        description="Which pretrained model should you fine-tune on these images?",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        # An abbreviation that works today would break when a flag is added.
        allow_abbrev=False,
        # Only what the user gave is passed on, so the defaults are those of `rank`.
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add(
        "images",
        metavar="IMAGES",
        nargs="?",
        help="a folder, flat or by class; a table of paths and labels; hf:NAME; or saved embeddings",
    )
    add(
        "--models",
        metavar="M",
        nargs="+",
        action="extend",
        help="names, patterns, timm:ARCH@FILE, or a hub (default: small)",
    )
    add(
        "--metrics",
        metavar="NAME",
        nargs="+",
        action="extend",
        help="names, core, all, or FILE.py:FUNCTION; the first leads (default: ridge and four more)",
    )
    add(
        "--source",
        metavar="DIR",
        help="images like the models' training data, or photos (default), mini_imagenet, none",
    )
    add("--ground-truth", metavar="CSV", help="fine-tuned accuracies to check the scores against")
    add("--out", metavar="DIR", help="the result folder (default: a new one under outputs/)")
    add(
        "--save-embeddings",
        metavar="DIR",
        help="keep the features, to rank them again without models or images",
    )

    add("--save-model", metavar="DIR", help="keep the recommended model, with a head fitted to your labels")
    add(
        "--finetune", metavar="N", type=int, help="fine-tune the first N briefly; --save-model keeps the best"
    )

    add = parser.add_argument_group("reading").add_argument
    add("--path-column", metavar="C", help="the column of a table that names the images")
    add(
        "--label-column",
        metavar="C",
        nargs="+",
        action="extend",
        help="the labels, or several columns of tags",
    )
    add("--group-column", metavar="C", help="the patient, part or video: a group is never split")
    add("--split", metavar="NAME", help="the split to draw from, or all (default: train)")
    add("--exclude", metavar="GLOB", nargs="+", action="extend", help="files and folders to leave out")
    add("--task", metavar="T", help="auto (default), classification, multilabel, regression or none")

    add = parser.add_argument_group("searching").add_argument
    add("--search", action="store_true", help="race the named models, or else those of the catalogue")
    add("--budget", metavar="T", help="the time of a search, such as 90s (default: 10m for the catalogue)")
    add("--max-latency", metavar="T", help="the most for one image on this machine, such as 30ms")
    add("--max-parameters", metavar="N", help="the largest model, such as 30M")
    add("--sizes", metavar="N", type=int, nargs="+", action="extend", help="make each input size a candidate")
    add("--list-models", action="store_true", help="show the catalogue within those limits, and stop")

    add = parser.add_argument_group("showing").add_argument
    add("--dry-run", action="store_true", help="say what was read and what would run, and stop")
    add("--json", action="store_true", help="print one JSON object, and nothing else")
    add("--verbose", action="store_true", help="show every metric and note")

    add = parser.add_argument_group("sampling and scoring").add_argument
    add(
        "--samples",
        metavar="N",
        type=int,
        help="images for ReST (default: 2 a class, or 200)",
    )
    add(
        "--labelled-samples",
        metavar="N",
        type=_count_or_all,
        help="most images for the labelled metrics, or all (default: 2000)",
    )
    add(
        "--resamples",
        metavar="N",
        type=int,
        help="halves of the images on which first place is counted (default: 30)",
    )
    add("--seed", metavar="N", type=int, help="fixes every sample (default: 0)")
    add("--preprocess", metavar="P", help="native (default), crop or squash")
    add("--alpha", metavar="A", type=float, help="ReST's weight on the penultimate layer (default: 0.51)")
    add("--gamma", metavar="G", type=float, help="ReST's weight on the activations (default: 0.21)")

    add = parser.add_argument_group("running").add_argument
    add("--device", metavar="D", help="auto (default), cpu, cuda, cuda:N or mps")
    add("--precision", metavar="P", help="float32 (default), half, float16 or bfloat16")
    add("--no-download", dest="download", action="store_false", help="open no connection")
    add("--traceback", action="store_true", help="show the whole traceback of an error")
    add("--cache-info", action="store_true", help="show the cache's place and size, and stop")
    add(
        "--clear-cache",
        nargs="?",
        const="features",
        choices=["features", "all"],
        help="delete cached features, or downloads too, and stop",
    )
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    known, unknown = parser.parse_known_args(argv)
    options = vars(known)
    if unknown and unknown[0].startswith("-"):
        parser.error(str(unknown_name("option", unknown[0].partition("=")[0], parser._option_string_actions)))
    if unknown:
        parser.error(f"Unexpected argument '{unknown[0]}'. Give one folder, in quotes if its path has spaces")
    show_status()
    with short_errors(traceback=options.pop("traceback", False)):
        if "cache_info" in options or "clear_cache" in options:
            _manage_cache(options.get("clear_cache"))
        elif "list_models" in options:
            _list_models(options)
        elif "images" in options:
            _rank(options)
        else:
            parser.error("Give a folder of images first, before any option that takes a list")


def _rank(options: dict[str, Any]) -> None:
    from rest_repro.api import rank

    as_json, dry_run = options.pop("json", False), options.pop("dry_run", False)
    # With --json, the text goes with the status lines, as does whatever a library or a user's metric prints.
    with redirect_stdout(sys.stderr if as_json else sys.stdout), ExitStack() as stack:
        if not dry_run and "out" not in options and (options.get("finetune") or "save_model" in options):
            # So that the ranking is on disk before a training that may be stopped.
            options["out"] = new_output_folder("ranking")
            stack.callback(_remove_if_empty, options["out"])
        plan = rank(**options, dry_run=True)
        if dry_run and not as_json:
            print(plan)
        answer = plan.to_dict() if dry_run else _run(plan, options)
    if as_json:
        print(json.dumps(answer, indent=1))
    if (answer.get("trained") or {}).get("problem"):
        raise SystemExit(1)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        os.removedirs(folder)


def _run(plan: "Plan", options: dict[str, Any]) -> dict[str, Any]:
    from rest_repro.report import describe_lines
    from rest_repro.results import RESULT_FOLDER

    if "out" not in options:
        RESULT_FOLDER.check_destination(Path("outputs", "ranking", "new"))
    reading = plan._reading.lines()
    print(describe_lines(reading), end="\n\n", flush=True)
    ranking = plan.run()
    print(ranking._describe(told=reading))
    out = (
        Path(options["out"]).expanduser() if "out" in options else ranking.save(new_output_folder("ranking"))
    )
    print(f"\nReport: {out / 'report.html'}")
    if "save_embeddings" in options:
        print(f"Embeddings: {options['save_embeddings']}")
    answer = ranking.to_dict()
    if answer["trained"] and answer["trained"]["saved"]:
        print(f"Model: {Path(options['save_model'], 'README.md')} says how to load it")
    return answer | {"data": answer["data"] or plan.to_dict()["data"], "result_folder": str(out)}


def _list_models(options: dict[str, Any]) -> None:
    from rest_repro import catalogue

    parameters, latency = options.get("max_parameters"), options.get("max_latency")
    device = options.get("device", "auto")
    chosen = catalogue.candidates(
        None if parameters is None else catalogue.parse_parameters(parameters),
        None if latency is None else catalogue.parse_latency(latency),
        device,
    )
    if "json" in options:
        print(json.dumps(catalogue.listing_as_dict(chosen, device), indent=1))
    else:
        print(catalogue.listing_as_text(chosen, device))


def _manage_cache(clear: str | None) -> None:
    from rest_repro._progress import human_size
    from rest_repro._store import cache_root, cache_usage, clear_cache

    if clear:
        print(f"Freed {human_size(clear_cache(downloads=clear == 'all'))}.")
    usage = cache_usage()
    print(f"{cache_root()}: {human_size(sum(usage.values()))}")
    for part, size in usage.items():
        print(f"  {part:<14}{human_size(size):>10}")
    print("Models from Hugging Face are in its own cache: see `hf cache ls`.")
