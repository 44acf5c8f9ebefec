import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from toys import save_checkpoint

from rest_repro import RestError, read_results
from rest_repro.cli import main

REPORTS_IMPORTS = """
import atexit, sys
heavy = {"torch", "timm", "pandas", "matplotlib"}
atexit.register(lambda: print("imported:", sorted(heavy & set(sys.modules))))
from rest_repro.cli import main
main()
"""


def in_new_process(*arguments):
    command = [sys.executable, "-c", REPORTS_IMPORTS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_help_imports_nothing_heavy():
    output = in_new_process("--help")
    assert "--labelled-samples" in output
    assert "imported: []" in output


def test_the_listing_keeps_to_the_models_that_are_named(capsys, monkeypatch):
    monkeypatch.setattr("rest_repro.catalogue._listing.estimated_latency", lambda *_, **__: 0.01)

    def listed(*arguments):
        main(["--list-models", "--json", "--models", *arguments])
        out, err = capsys.readouterr()
        return [model["name"] for model in json.loads(out)["models"]], err

    small, large = "timm:resnet18.a1_in1k", "timm:resnet50.a1_in1k"
    assert listed("resnet50", "timm:resnet18#size=112")[0] == [large, small]
    assert listed("timm:resnet*.a1_in1k", "--max-parameters", "12M")[0] == [small]
    names, err = listed("resnet18", "someone/else")
    assert names == [small]
    assert "does not list hf:someone/else" in err
    with pytest.raises(SystemExit):
        listed("someone/else")


def test_awkward_paths_work_and_a_warm_run_does_not_import_torch(labelled, toy_models, tmp_path, capsys):
    images = shutil.move(labelled, tmp_path / "Photos (1) é=[x]")
    (images / "class0" / "cut.png").write_bytes((images / "class0" / "0.png").read_bytes()[:300])
    mine = save_checkpoint("test_resnet", tmp_path / "epoch=3.safetensors", seed=5, size=32)
    arguments = [images, "--models", *toy_models[1:], mine, "--resamples", 5]
    main(list(map(str, arguments)))
    cold = capsys.readouterr().out
    (folder,) = Path("outputs").iterdir()
    assert f"Report: {folder / 'report.html'}" in cold
    assert set(read_results(folder).scores["metric"]) == {"knn", "rest", "leep", "logme", "ridge"}
    warm = in_new_process(*arguments)
    assert warm.partition("Report:")[0] == cold.partition("Report:")[0]
    assert "imported: ['pandas']" in warm


def test_an_expected_error_is_one_line_and_the_traceback_comes_on_request():
    with pytest.raises(SystemExit) as stopped:
        main(["no such folder"])
    assert stopped.value.code.startswith("error: ")
    assert "no such folder" in stopped.value.code
    assert "\n" not in stopped.value.code
    with pytest.raises(RestError):
        main(["no such folder", "--traceback"])
    assert not Path("outputs").exists()


def test_a_name_too_long_for_the_file_system_does_not_exist():
    with pytest.raises(SystemExit, match="does not exist"):
        main(["x" * 300])


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [(["x", "--sampels", "5"], "--samples"), (["my", "photos"], "quotes"), ([], "folder")],
)
def test_a_mistyped_command_gets_advice(arguments, advice, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert advice in capsys.readouterr().err


def test_clearing_the_cache_deletes_only_what_this_program_made(private_cache, capsys):
    folders = ("features", "measurements", "truth", "weights", "datasets", "downloads", "store")
    own = {private_cache / folder / f"{'0' * 32}.entry" for folder in folders}
    download = private_cache / "rest_repro-downloads" / "weights" / "resnet.pth"
    for path in (*own, download):
        path.parent.mkdir(parents=True)
        path.write_bytes(bytes(2_000_000))
    entry = private_cache / "rest_repro-store" / "features" / "key.entry"
    entry.parent.mkdir(parents=True)
    entry.write_bytes(bytes(1_000_000))

    def files():
        return {path for path in private_cache.rglob("*") if path.is_file()}

    main(["--cache-info"])
    assert f"{private_cache}: 3.0 MB" in capsys.readouterr().out
    main(["--clear-cache"])
    assert files() == {*own, download}
    main(["--clear-cache", "all"])
    assert files() == own
