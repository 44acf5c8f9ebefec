"""`rest-rank`. Plain arguments, because Hydra's grammar rejects ordinary paths like `epoch=3.ckpt`."""

import argparse
import json
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rest_repro._console import new_output_folder, remove_if_empty, short_errors, show_status
from rest_repro._errors import InputError
from rest_repro._option import Option, Options, declared
from rest_repro._options import (
    EmbedOptions,
    JudgeOptions,
    RankRequest,
    ReadOptions,
    SampleOptions,
    ScoreOptions,
    SearchOptions,
)
from rest_repro.predict.arguments import Parser

if TYPE_CHECKING:
    from rest_repro.api import Plan

_EXAMPLES = """examples:
  rest-rank ~/photos
  rest-rank ~/photos --search --budget 10m --max-latency 30ms
  rest-rank labels.xlsx --label-column grade --group-column patient --dry-run
  rest-rank labels.csv --models 'timm:convnext_t*' facebook/dinov2-small
  rest-rank ~/photos --models small timm:resnet18@runs/epoch=3.ckpt --metrics logme rest
  rest-rank ~/photos --save-embeddings features/ && rest-rank features/ --metrics all
  rest-rank ~/photos --commercial --finetune 2 --save-model model/
  rest-predict model/ new-images/ --out predictions.csv
"""


# --help starts with these, in this order. The other options stand under their stage's heading.
_COMMON = ("images", "models", "save_model", "onnx", "finetune", "search", "budget", "commercial", "out")
_SECTIONS: dict[str, list[type[Options]]] = {
    "reading": [ReadOptions],
    "searching": [SearchOptions],
    "sampling and scoring": [SampleOptions, ScoreOptions, JudgeOptions],
    "running": [EmbedOptions],
}


def make_parser() -> Parser:
    parser = Parser(
        prog="rest-rank",
        usage="rest-rank IMAGES [options]",
        description="Which pretrained model should you fine-tune on these images?",
        epilog=_EXAMPLES,
        add_help=False,  # argparse would put its group first
        # Only what the user gave is passed on, as by a caller of `rank`.
        argument_default=argparse.SUPPRESS,
    )
    common = parser.add_argument_group("common options")
    sections: dict[str, argparse._ActionsContainer] = {}
    for title, groups in _SECTIONS.items():
        section = parser.add_argument_group(title)
        sections |= {name: section for group in groups for name, _, _ in declared(group)}
    sections |= dict.fromkeys(("metrics", "source"), sections["samples"]) | dict.fromkeys(_COMMON, common)
    other = parser.add_argument_group("other options")
    options = {name: (default, option) for name, default, option in declared(RankRequest)}
    for name in dict.fromkeys([*_COMMON, *options]):
        _add_option(sections.get(name, other).add_argument, name, *options[name])

    common.add_argument("--json", action="store_true", help="Print one JSON object, and nothing else.")
    add = other.add_argument
    add("--traceback", action="store_true", help="Show the whole traceback of an error.")
    add("-h", "--help", action="help", help="Show this help.")
    add = parser.add_argument_group("instead of ranking").add_argument
    add(
        "--list-models",
        action="store_true",
        help="Show the catalogue, or its --models, within a search's limits.",
    )
    add("--cache-info", action="store_true", help="Show the cache's place and size.")
    add(
        "--clear-cache",
        nargs="?",
        const="features",
        choices=["features", "all"],
        help="Delete the cached features, or the downloads too.",
    )
    return parser


def _add_option(add: Callable[..., object], name: str, default: object, option: Option) -> None:
    def parse(word: str) -> object:
        try:
            return option.parse(word)
        except InputError as error:
            raise argparse.ArgumentTypeError(error) from error

    parse.__name__ = option.parse.__name__  # argparse says "invalid int value"
    flag = name.replace("_", "-")
    if name == "images":
        add(name, metavar="IMAGES", nargs="?", help=option.help)
    elif default is True:
        add(
            f"--no-{flag}",
            dest=name,
            action="store_false",
            help=f"Do not {option.help[0].lower()}{option.help[1:]}",
        )
    elif default is False:
        add(f"--{flag}", action="store_true", help=option.help)
    elif option.many:
        add(f"--{flag}", metavar=option.metavar, type=parse, nargs="+", action="extend", help=option.help)
    elif option.metavar:
        add(f"--{flag}", metavar=option.metavar, type=parse, help=option.help)


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser()
    options = vars(parser.read(argv, remedy="Give one folder, in quotes if its path has spaces"))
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
        if not dry_run and "out" not in options and (_has_later_steps(options)):
            # So that the ranking is on disk before a step that may fail or be stopped.
            options["out"] = new_output_folder("ranking")
            stack.callback(remove_if_empty, options["out"], options["out"].parent)
        plan = rank(**options, dry_run=True)
        if dry_run and not as_json:
            print(plan)
        answer = plan.to_dict() if dry_run else _run(plan, options)
    if as_json:
        print(json.dumps(answer, indent=1))
    if (answer.get("trained") or {}).get("problem"):
        raise SystemExit(1)


def _has_later_steps(options: dict[str, Any]) -> bool:
    trains = options.get("finetune") or "save_model" in options
    return bool(trains or {"search", "save_embeddings"} <= options.keys())


def _run(plan: "Plan", options: dict[str, Any]) -> dict[str, Any]:
    from rest_repro.report import describe_lines, describe_ranking
    from rest_repro.results import RESULT_FOLDER

    if "out" not in options:
        RESULT_FOLDER.check_destination(Path("outputs", "ranking", "new"))
    reading = plan.reading.lines()
    print(describe_lines(reading), end="\n\n", flush=True)
    ranking = plan.run()
    verdict = ranking.results.record.verdict
    assert verdict
    print(describe_ranking(ranking.results, verdict, verbose="verbose" in options, shown=reading))
    out = (
        Path(options["out"]).expanduser() if "out" in options else ranking.save(new_output_folder("ranking"))
    )
    print(f"\nReport: {out / 'report.html'}")
    if "save_embeddings" in options:
        print(f"Embeddings: {options['save_embeddings']}")
    answer = ranking.to_dict()
    if answer["trained"] and answer["trained"]["saved"]:
        print(f"Model: {Path(options['save_model'], 'README.md')} says how to load it")
        folder = shlex.quote(str(Path(options["save_model"]).expanduser()))
        print(f"To predict: rest-predict {folder} IMAGES --out predictions.csv")
    return answer | {"result_folder": str(out)}


def _list_models(options: dict[str, Any]) -> None:
    from rest_repro import catalogue
    from rest_repro._progress import log
    from rest_repro.models import commercial_use
    from rest_repro.report import describe_left_out, describe_lines

    parameters, latency = options.get("max_parameters"), options.get("max_latency")
    device = options.get("device", "auto")
    chosen = catalogue.candidates(
        None if parameters is None else catalogue.parse_parameters(parameters),
        None if latency is None else catalogue.parse_latency(latency),
        device,
        budget_seconds=catalogue.parse_duration(options["budget"]) if "budget" in options else None,
    )
    if "models" in options:
        chosen = catalogue.only_named(chosen, options["models"])
    left_out = {one.name: one.licence for one in chosen if not commercial_use(one.licence)}
    if "commercial" in options and left_out:
        chosen = [one for one in chosen if one.name not in left_out]
        if not chosen:
            raise InputError(f"No model is left to list. {describe_left_out(left_out)}")
        log.info("%s", describe_lines([describe_left_out(left_out)]))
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
