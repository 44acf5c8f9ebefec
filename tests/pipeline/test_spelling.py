"""Notes and errors name Hydra's keys under Hydra, and flags under `rest-rank`."""

import re
import shlex
from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from toys import class_folders

from rest_repro import rank, read_results
from rest_repro._spelling import AS_KEYS, Flag, spelling

pytestmark = pytest.mark.usefixtures("shared_cache")
QUICK = ["metrics.names=[logme]", "resamples=0"]


@pytest.fixture
def images():
    for seed, split in enumerate(("train", "test")):
        class_folders(Path("images", split), each=4, seed=seed)
    return ["target=folder", "target.path=images"]


def notes(folder):
    return " ".join(read_results(folder).manifest["notes"])


def test_a_note_names_a_key_that_hydra_takes(hydra_main, toy_hub, images):
    output = hydra_main(*toy_hub, *images, *QUICK, "out=out")
    assert "target.split picks another split" in notes("out")
    assert not re.search(r"--[a-z]", output)
    hydra_main(*toy_hub, *images, *QUICK, "target.split=all", "out=out")
    assert read_results("out").manifest["data"]["images"]["images"] == 24


def test_an_error_and_a_sources_note_name_their_keys(hydra_main, toy_hub, images):
    with pytest.raises(SystemExit, match=r"Pass target\.split with one of test, train"):
        hydra_main(*toy_hub, *images, *QUICK, "target.split=night")
    hydra_main(*toy_hub, "source=folder", "source.path=images", "samples=6", "metrics=rest", "out=out")
    assert "source.split picks another split" in notes("out")


def test_embeddings_speak_to_the_command_that_opens_them(hydra_main, toy_hub, toy_models, images):
    hydra_main(*toy_hub, *images, "source=none", "metrics=none", "save_embeddings=by_hydra")
    rank("images", toy_models, source="none", metrics="logme", resamples=0, save_embeddings="by_rank")
    for folder in ("by_hydra/custom/images", "by_rank"):
        hydra_main(f"embeddings={folder}", *QUICK, "out=hydra")
        rank(folder, metrics="logme", resamples=0, out="rank")
        assert "target.split picks" in notes("hydra")
        assert "--split picks" in notes("rank")


@pytest.mark.parametrize("values", [["none"], ["!*"], ["*_mask*", "a b"], ["patient (id)"], [r"_p(\d+)"]])
def test_both_spellings_can_be_pasted_into_a_shell(values):
    assert shlex.split(str(Flag("group_column", *values))) == ["--group-column", *values]
    with spelling(AS_KEYS, True):
        (override,) = OverridesParser.create().parse_overrides(shlex.split(str(Flag("exclude", *values))))
    assert override.key_or_group == "target.exclude"
    assert override.value() == (values if len(values) > 1 else values[0])


def test_no_reader_spells_a_flag_itself():
    files = (Path(__file__).parents[2] / "rest_repro" / "inputs").glob("*.py")
    assert [path.name for path in files if re.search(r"""[ ("']--[a-z{]""", path.read_text("utf-8"))] == []
