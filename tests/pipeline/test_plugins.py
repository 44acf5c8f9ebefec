"""A user's metric can be all that a built-in one can, and gets its row from saved embeddings."""

import re
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from toys import class_folders, flat_folder, small_network

import rest_repro
from rest_repro import Embeddings, RestError, metric, rank, read_results

PAGE = (Path(__file__).parents[2] / "docs" / "own-metric.md").read_text(encoding="utf-8")
WITHOUT_TORCH_OR_NETWORK = """
import runpy, sys

class NoTorch:
    def find_spec(self, name, *_):
        if name in ("torch", "torchvision", "timm", "transformers"):
            raise ModuleNotFoundError(name)

def offline(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit("reached for the network")

sys.meta_path.insert(0, NoTorch())
sys.addaudithook(offline)
runpy.run_module("rest_repro", run_name="__main__", alter_sys=True)
"""


@pytest.fixture(autouse=True)
def listings(scratch_directory):
    """The manual's own code, as files."""
    for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", PAGE, re.DOTALL):
        Path(name).write_text(code)


@pytest.fixture
def own_imports(monkeypatch):
    """A metric's folder joins the import path. Bytecode would hide an edit made within the same second."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Three networks with a head, and one without."""
    root = tmp_path_factory.mktemp("plugins")
    networks = {f"net{width}": small_network(width, width) for width in (4, 6, 8)}
    networks["headless"] = small_network(0, 5)[:-1]
    images, source = class_folders(root / "shapes"), flat_folder(root / "pile", 20, seed=5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REST_REPRO_CACHE", str(root / "cache"))
        rest_repro.embed(images, networks, source=source, samples=16).save(root / "saved")
    return root / "saved"


def scores_of(results):
    return results.scores.pivot(index=["variant", "model"], columns="metric", values="score")


def scored(embeddings, *metrics, **options):
    return scores_of(rank(embeddings, metrics=metrics, resamples=0, **options).results).loc[""]


@pytest.mark.parametrize(
    "options",
    [[], ["shift=signed", "alpha=0.8", "gamma=0.6"], ["source=none"], ["gamma=0"], ["samples=8"]],
    ids=str,
)
def test_the_manuals_rest_is_the_built_in_one(hydra_main, saved, options):
    hydra_main(
        f"embeddings={saved}", "metrics.names=[my_rest.py:my_rest,rest]", "resamples=0", *options, "out=out"
    )
    scores = scores_of(read_results("out"))
    assert scores["rest"].nunique() == 4
    np.testing.assert_allclose(scores["my_rest"], scores["rest"], atol=1e-5)
    assert len(Path("my_rest.py").read_text().splitlines()) <= 30


def test_weights_and_samples_are_the_models_own(labelled, tmp_path):
    network, flat, seen = small_network(0), flat_folder(tmp_path / "pile", seed=5), {}

    def look(weights, source, target, features, labels, groups, task, seed):
        seen.update(locals())
        return 0

    rank(labelled, [network], source=flat, samples=9, seed=4, gamma=0, metrics=look, resamples=0)
    np.testing.assert_array_equal(seen["weights"]["classifier"], network[-1].weight.detach())
    np.testing.assert_array_equal(seen["weights"]["penultimate"], network[3].weight.detach().flatten(1))
    for side in ("source", "target"):
        assert {layer: rows.shape for layer, rows in seen[side].items()} == {
            "penultimate": (9, 16),
            "classifier": (9, 6),
        }
    assert all((row == seen["features"]).all(axis=1).any() for row in seen["target"]["penultimate"])
    assert not any((row == seen["features"]).all(axis=1).any() for row in seen["source"]["penultimate"])
    assert (seen["seed"], seen["task"], len(seen["groups"])) == (4, "classification", 24)


def test_a_parameter_with_a_default_keeps_it(saved):
    def mine(features, seed=7, weights=None):
        return seed + (weights is None)

    assert set(scored(saved, mine)["mine"]) == {8}


def test_a_model_that_lacks_a_layer_is_left_out_with_the_cause(saved):
    def head_size(weights):
        return weights["classifier"].size

    results = rank(saved, metrics=head_size, resamples=0).results
    assert scores_of(results).loc[""]["head_size"].to_dict() == {"net4": 48, "net6": 72, "net8": 96}
    assert "head_size leaves out headless: it needs a trained classifier head." in results.manifest["notes"]


def test_a_sweep_gives_a_row_for_each_value_that_a_metric_reads(hydra_main, saved):
    names = "metrics.names=[mine.py:separation,my_rest.py:my_rest,logme]"
    hydra_main(
        "-m", f"embeddings={saved}", names, "params.power=1,2", "alpha=0.2,0.9", "resamples=0", "out=out"
    )
    scores = read_results("out").scores
    assert scores.groupby("metric")["variant"].agg(lambda some: sorted(set(some))).to_dict() == {
        "logme": [""],
        "my_rest": ["alpha=0.2", "alpha=0.9"],
        "separation": ["params.power=1", "params.power=2"],
    }
    assert scores["score"].is_unique
    default = scored(saved, "mine.py:separation")["separation"]
    assert scores_of(read_results("out")).loc["params.power=2"]["separation"].equals(default)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["metrics.names=[mine.py:separation]", "params.powr=1"], "Did you mean power"),
        (["params.power=1"], "None of the metrics"),
        (["metrics.names=[mine.py:separation]", "params.features=1"], "power"),
    ],
)
def test_a_parameter_that_no_metric_has_is_refused(hydra_main, saved, arguments, message):
    with pytest.raises(SystemExit, match=message):
        hydra_main(f"embeddings={saved}", *arguments)


COUNTED = """
import rest_repro
from plugin_helper import SCALE

def combine(hub, offset=0):
    return [parts["mean"].sum() + offset for parts in hub]

@rest_repro.metric(cache={cache}, combine=combine)
def counted(features, power=1):
    with open("calls", "a") as calls:
        calls.write("x")
    return {{"mean": SCALE * features.mean(axis=0) ** power}}
"""


def test_the_cache_follows_code_imports_and_parameters(hydra_main, saved, own_imports):
    def run(*options, code=COUNTED.format(cache=True), scale=1):  # noqa: B008
        for name, text in (("counted.py", code), ("plugin_helper.py", f"SCALE = {scale}"), ("calls", "")):
            Path(name).write_text(text)
        sys.modules.pop("plugin_helper", None)
        hydra_main(
            f"embeddings={saved}", "metrics.names=[counted.py:counted]", "resamples=0", *options, "out=out"
        )
        return len(Path("calls").read_text()), read_results("out").scores["score"].tolist()

    calls, first = run()
    assert calls == 4
    assert run() == (0, first)
    assert run(code=f"# a comment\n{COUNTED.format(cache=True)}") == (4, first)
    assert run("params.offset=1") == (0, pytest.approx([score + 1 for score in first]))
    assert run(scale=2) == (4, pytest.approx([2 * score for score in first]))
    assert run("params.power=2")[0] == 4
    assert run(code=COUNTED.format(cache=True).replace("mean(", "max("))[0] == 4
    assert [run(code=COUNTED.format(cache=False)) for _ in range(2)] == [(4, first)] * 2


def test_a_helper_that_is_edited_while_loaded_leaves_no_old_value_under_its_new_code(saved, own_imports):
    sys.modules.pop("plugin_helper", None)
    Path("counted.py").write_text(COUNTED.format(cache=True))
    Path("plugin_helper.py").write_text("SCALE = 1")
    first = scored(saved, "counted.py:counted")
    Path("plugin_helper.py").write_text("SCALE = 2")
    assert scored(saved, "counted.py:counted").equals(first)
    del sys.modules["plugin_helper"]
    np.testing.assert_allclose(scored(saved, "counted.py:counted"), 2 * first)


def test_a_failure_is_not_cached(saved):
    Path("fragile.py").write_text(
        "import rest_repro\n@rest_repro.metric(cache=True)\ndef fragile(features):\n"
        "    with open('number') as file:\n        return float(file.read())"
    )
    with pytest.raises(RestError, match="FileNotFoundError"):
        scored(saved, "fragile.py:fragile")
    Path("number").write_text("3")
    assert set(scored(saved, "fragile.py:fragile")["fragile"]) == {3}


def test_a_file_imports_its_neighbours_and_a_failure_names_its_line(saved, own_imports):
    Path("code").mkdir()
    Path("code/plugin_neighbour.py").write_text("def product(rows):\n    return rows @ rows")
    Path("code/broken.py").write_text(
        "from plugin_neighbour import product\n\ndef broken(features):\n    return product(features)"
    )
    with pytest.raises(RestError, match=r"ValueError: matmul.*\(broken\.py, line 4\)"):
        scored(saved, "code/broken.py:broken")


def scaled(features, by=1):
    return np.sum(by) * features.std()


def test_what_no_file_describes_cannot_be_cached(saved):
    with pytest.raises(RestError, match="top level"):
        metric(cache=True)(lambda features: 0)
    cached = metric(cache=True)(scaled)
    with pytest.raises(RestError, match="cannot be cached"):
        scored(saved, partial(cached, by=np.ones(2000)))
    both = [scored(saved, partial(cached, by=by))["scaled"] for by in (1, 3)]
    np.testing.assert_allclose(both[1], 3 * both[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("combine", "cause"),
    [
        (lambda hub: hub[:-1], "each of 4 models"),
        (lambda hub: [np.nan] * 4, "finite"),
        (lambda hub: "abcd", "number"),
        (lambda hub: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_combine_that_misbehaves_costs_only_its_metric(saved, combine, cause):
    results = rank(saved, metrics=[metric(combine=combine)(scaled), "logme"], resamples=0).results
    assert set(results.scores["metric"]) == {"logme"}
    assert cause in results.manifest["not_measured"][0]["reason"]


def test_a_combine_that_fails_on_halves_keeps_its_scores(saved):
    @metric(combine=lambda hub: [1 / (rows - 12) for rows in hub], label="Rows", caveat="Counts rows.")
    def rows(features):
        return len(features)

    results = rank(saved, metrics=rows, resamples=3).results
    assert results.scores["score"].tolist() == [1 / 12] * 4
    assert results.manifest["metrics"]["rows"]["label"] == "Rows"
    assert "Counts rows." in results.manifest["notes"]


def test_a_metric_reads_the_labels_of_the_tasks_that_it_declares():
    generator = np.random.default_rng(0)
    numbers = generator.normal(size=40)
    arrays = {"good": numbers[:, None] + np.zeros(3), "poor": generator.normal(size=(40, 3))}

    def correlation(features, labels):
        return abs(np.corrcoef(features[:, 0], labels)[0, 1])

    embeddings = Embeddings.from_arrays(arrays, labels=numbers)
    assert scored(embeddings, metric(tasks="regression")(correlation))["correlation"][
        "good"
    ] == pytest.approx(1)
    with pytest.raises(RestError, match="this task is regression"):
        scored(embeddings, correlation)
    with pytest.raises(RestError, match="Did you mean regression"):
        metric(tasks=["regresion"])
    with pytest.raises(RestError, match="features alone"):
        scored(embeddings, lambda target: 0)


def test_a_plugins_row_and_figures_in_table1_need_no_torch_and_no_network(
    hydra_main, monkeypatch, labelled, flat
):
    """The paper's hub and two of its targets by name, with toy networks and pictures behind the names."""
    from rest_repro import features, inputs, models
    from rest_repro.grid import _image_sets, _run

    def toy_weights(specs, download):
        toys = models.parse_models(
            [{"model": small_network(at, 4 + at), "size": 32} for at in range(len(specs))]
        )
        named = [replace(toy, name=one.name, label=one.label) for toy, one in zip(toys, specs, strict=True)]
        return features.locate_models(named, download=False)

    def toy_images(spec, download):
        return inputs.read_images(flat if spec.name == "mini_imagenet" else labelled)

    monkeypatch.setattr(_run, "locate_models", toy_weights)
    monkeypatch.setattr(_image_sets, "open_set", toy_images)
    table1 = ["+experiment=table1", "hub=cnn", "target=cifar"]
    hydra_main(*table1, "download=false", "metrics.names=[rankme]", "save_embeddings=saved", "out=first")

    asked = [
        "metrics.names=[mine.py:separation,my_rest.py:my_rest,rest,leep]",
        "experiment.focus=[separation]",
    ]
    asked += ["experiment.figures=[score_accuracy,rank_difference]", "embeddings=saved", "out=later"]
    asked.append("ground_truth=published:sfda")  # toys are not verified
    monkeypatch.setenv("REST_REPRO_CACHE", "empty")
    command = [sys.executable, "-c", WITHOUT_TORCH_OR_NETWORK, "+experiment=table1", *asked]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr

    results = read_results("later")
    taus = results.agreement.query("origin == 'measured'").pivot(
        index="metric", columns="target", values="tau_w"
    )
    assert taus.loc[["separation", "my_rest", "rest", "leep"], ["cifar10", "cifar100"]].notna().all(axis=None)
    assert taus.loc["my_rest"].equals(taus.loc["rest"])
    row = next(
        line for line in Path("later/table_paper.tex").read_text().splitlines() if "separation" in line
    )
    assert f"{abs(taus.loc['separation', 'cifar10']):.3f}" in row
    assert "reported" in set(results.agreement["origin"])
    assert len({gap["target"] for gap in results.manifest["not_measured"]}) == 9
    for figure in ("score_accuracy", "rank_difference"):
        assert Path(f"later/figure_{figure}_separation_cnn_measured.png").stat().st_size > 5000
