import json
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from toys import TOY_NAMES, class_folders, clear_cache

from rest_repro import Ranking, rank, read_results
from rest_repro._presets import read_preset

pytestmark = pytest.mark.usefixtures("shared_cache")
RESULTS = Path(__file__).parents[2] / "results"
EXPERIMENTS = {path.stem for path in (RESULTS.parent / "conf" / "experiment").glob("*.yaml")}
SAVED_EMBEDDINGS = Path(__file__).parents[1] / "formats" / "embeddings" / "v1" / "images"


@pytest.fixture
def study(toy_hub, tmp_path):
    """Three toy models on two toy targets, with made-up accuracies."""
    rows = ["model,target,accuracy"]
    for seed, target in enumerate(("first", "second")):
        class_folders(tmp_path / "targets" / target, each=7, seed=seed)
        rows += [f"{name},{target},{60 + 7 * ((index + seed) % 3)}" for index, name in enumerate(TOY_NAMES)]
    (tmp_path / "truth.csv").write_text("\n".join(rows))
    places = [f"target.path={tmp_path / 'targets'}", f"ground_truth={tmp_path / 'truth.csv'}"]
    return [*toy_hub, "target=folders", "source=photos", *places]


@pytest.fixture
def bare_machine(monkeypatch, tmp_path, cold_cache):
    """No downloaded weights, and any attempt to connect fails the test."""
    from huggingface_hub import constants

    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("looked a host up"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("opened a connection"))


def test_table1_offline_replays_the_two_cifar_cells_and_says_what_is_missing(hydra_main, bare_machine):
    output = hydra_main("+experiment=table1", "download=false", "out=table")
    agreement = read_results("table").agreement
    replayed = agreement.query("origin == 'replayed' and metric == 'rest'")
    assert replayed[["hub", "target"]].to_numpy().tolist() == [
        ["cnn_released", "cifar10"],
        ["cnn_released", "cifar100"],
    ]
    assert list(replayed["tau_w"].round(4)) == [0.9214, 0.8727]
    assert "measured" not in set(agreement["origin"])
    assert "0.9214" in output
    for missing in ("No weights for all 11 models", "The images", "The source mini_imagenet"):
        assert missing in output.partition("Not measured:")[2]
    assert {".csv", ".md", ".tex"} <= {path.suffix for path in Path("table").rglob("*")}


def test_strict_makes_a_missing_cell_an_error_and_still_writes_the_table(hydra_main, bare_machine):
    with pytest.raises(SystemExit, match="strict=true"):
        hydra_main("+experiment=table2", "download=false", "strict=true", "out=table")
    assert not read_results("table").agreement.empty


def test_a_plain_run_with_nothing_to_measure_fails(hydra_main, bare_machine):
    with pytest.raises(SystemExit, match="Nothing could be measured"):
        hydra_main("hub=cnn", "download=false")


def test_a_missing_source_costs_only_rest_and_is_said_before_any_network_runs(
    hydra_main, study, bare_machine, warned
):
    output = hydra_main(*study, "source=mini_imagenet", "download=false", "out=out")
    assert set(read_results("out").scores["metric"]) == {"ridge", "knn", "leep", "logme"}
    assert "ReST on every target" in output
    assert [("mini_imagenet" in text, images_run) for text, images_run in warned] == [(True, 0)]


def test_one_failing_model_is_named_and_the_rest_of_the_hub_is_measured(
    hydra_main, study, toy_models, tmp_path
):
    (tmp_path / "broken.pth").write_bytes(b"not a checkpoint")
    models = ",".join(f"'{name}'" for name in [*toy_models, f"timm:test_vit@{tmp_path / 'broken.pth'}"])
    output = hydra_main(*study, f"hub.models=[{models}]", "+experiment=table3", "out=out")
    assert set(read_results("out").scores["model"]) == set(TOY_NAMES)
    assert "broken.pth" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["alpha=1.2"], r"alpha .* 0\.\.1; got 1.2"),
        (["-m", "gamma=0.1,2"], r"gamma .* 0\.\.1"),
        (["alpah=0.3"], "Did you mean alpha"),
        (["+alpah=0.3"], "Did you mean alpha"),
        (["target.pth=x"], "Did you mean path"),
        (["alpha=high"], "high"),
        (["hub=smal"], "small"),
        (["preprocess=sqash"], "squash"),
        (["metrics.names=[rest,logmee]"], "logme"),
        (["target=folder"], "path"),
        (["target=folder", f"target.path={SAVED_EMBEDDINGS}"], "saved embeddings.*rest-rank"),
        (["-m", "redraw=a,b", "out=c"], "its own out"),
        (["resamples=-1"], "at least 0"),
        (["truth=finetune", "precision=float16"], "Use precision=bfloat16"),
        (["+experiment=table1", "hub.path=weights"], "Choose one hub"),
        (["+cluster=joblib", "alpha=0.1,0.2"], "cannot also sweep alpha"),
    ],
)
def test_a_mistake_is_refused_at_once_with_the_reason(hydra_main, forwarded, arguments, message):
    with pytest.raises(SystemExit, match=message) as stopped:
        hydra_main(*arguments, "download=false")
    assert "\n" not in stopped.value.code
    assert not forwarded


@pytest.mark.parametrize("name", ["Photos (1)", "epoch=3", "2024_01", "café's", "[x]"])
def test_paths_that_hydras_grammar_rejects_work_unquoted(hydra_main, toy_hub, name):
    class_folders(Path(name), each=2)
    hydra_main(
        *toy_hub,
        "target=folder",
        f"target.path={name}",
        "gamma=0",
        "metrics.names=[rest]",
        "resamples=0",
        "out=out",
    )
    assert set(read_results("out").scores["target"]) == {name}


def test_a_sweep_runs_each_network_once_and_leaves_one_table(hydra_main, toy_hub, forwarded):
    common = [*toy_hub, "target=digits", "samples=20", "labelled_samples=30", "resamples=0"]
    hydra_main(*common, "alpha=0.7", "gamma=0.1", "out=single")
    once = sum(forwarded)
    assert once
    clear_cache()
    hydra_main(*common, "-m", "alpha=0.3,0.5,0.7", "gamma=0.1,0.2", "out=sweep")
    assert sum(forwarded) == 2 * once
    swept = read_results("sweep").scores.query("metric == 'rest'")
    assert swept.groupby(["alpha", "gamma", "variant"]).size().tolist() == [3] * 6
    expected = read_results("single").scores.query("metric == 'rest'")["score"]
    assert list(swept.query("variant == 'alpha=0.7 gamma=0.1'")["score"]) == pytest.approx(
        list(expected), abs=1e-5
    )


def test_k_and_repeats_set_the_samples(hydra_main, study):
    hydra_main(
        *study,
        "sampling=k5",
        "weighting=k5",
        "repeats=2",
        "seed=3",
        "metrics.names=[rest]",
        "resamples=0",
        "out=out",
    )
    components = read_results("out").components
    assert components[["k", "samples", "alpha", "gamma"]].drop_duplicates().to_numpy().tolist() == [
        [5, 15, 0.64, 0.41]
    ]
    assert set(components["seed"]) == {3, 4}
    assert set(components["hub"]) == {"custom"}
    assert components["target_penultimate"].is_unique


def test_repeats_of_a_whole_split_are_scored_once_and_capped_ones_are_not(hydra_main, study, cold_cache):
    hydra_main(*study, "repeats=3", "resamples=0", "metrics.names=[logme]", "out=whole")
    assert len(list(cold_cache.glob("*/measurements/*"))) == 2 * (3 * 2 + 1)  # LogME, the estimates, a curve
    hydra_main(
        *study, "repeats=3", "resamples=0", "metrics.names=[logme]", "labelled_per_class=3", "out=capped"
    )
    assert read_results("capped").scores["score"].is_unique


def test_a_source_among_the_targets_is_no_target(hydra_main, study, tmp_path):
    hydra_main(
        *study, "source=folder", f"source.path={tmp_path / 'targets' / 'first'}", "resamples=0", "out=out"
    )
    assert set(read_results("out").scores["target"]) == {"second"}


def test_sources_can_be_swept_though_only_one_takes_a_path(hydra_main, study, flat):
    sweep = ["source=folder,photos,none", f"source.path={flat}", "metrics.names=[rest]"]
    hydra_main("-m", *(one for one in study if one != "source=photos"), *sweep, "resamples=0", "out=out")
    assert set(read_results("out").scores["source"]) == {"pile", "photos", "none"}


def test_a_probe_writes_a_file_that_ground_truth_reads(hydra_main, study):
    *setup, _ = ["resamples=0", *study]
    output = hydra_main(*setup, "truth=probe", "metrics=none", "out=probe")
    assert "linear probe" in output
    assert len(read_results("probe").manifest["ground_truth"]["cells"]) == 6
    hydra_main(*setup, "truth=probe", "out=inline")
    hydra_main(*setup, "ground_truth=probe/ground_truth.csv", "out=joined")
    inline, joined = read_results("inline"), read_results("joined")
    assert len(joined.ground_truth) == 6
    pd.testing.assert_frame_equal(inline.agreement, joined.agreement)


def test_an_overlay_can_be_applied_to_a_stored_folder(hydra_main, study, forwarded):
    hydra_main(*study, "resamples=0", "out=stored")
    assert forwarded
    forwarded.clear()
    hydra_main("+experiment=audit", "redraw=stored", "out=audited")
    assert not forwarded
    assert set(read_results("audited").manifest["files"]) > set(read_results("stored").manifest["files"])


def test_the_command_line_wins_over_an_experiments_variants(hydra_main, study):
    hydra_main(*study, "+experiment=table2", "alpha=0.3", "out=out")
    assert read_results("out").scores[["alpha", "gamma"]].drop_duplicates().to_numpy().tolist() == [[0.3, 0]]


@pytest.mark.parametrize(
    "experiment", sorted(name for name in EXPERIMENTS if "scores" not in read_preset("experiment", name))
)
def test_every_overlay_runs_from_images_to_tables(hydra_main, study, experiment):
    hydra_main(f"+experiment={experiment}", *study, "repeats=1", "out=out")
    results = read_results("out")
    assert set(results.agreement["origin"]) == {"measured"}
    assert set(results.agreement["target"]) == {"first", "second"}
    refused = {gap["what"] for gap in results.manifest["not_measured"]}
    # NLEEP needs five images of each class, and these two have a variant with two.
    assert refused <= ({"NLEEP"} if experiment in ("low_shot", "benchmark") else set())
    written = [Path(name).suffix for name in results.manifest["files"]]
    asked = results.manifest["experiment"]
    assert asked["tables"] or asked["figures"]
    assert min(written.count(".md"), written.count(".tex")) >= len(asked["tables"])
    assert min(written.count(".pdf"), written.count(".png")) >= len(asked["figures"])


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(EXPERIMENTS - {"benchmark"}))
def test_the_published_rows_in_results_are_what_the_program_writes(hydra_main, bare_machine, name):
    hydra_main(f"+experiment={name}", "download=false", "experiment.figures=[]", "out=fresh")
    for table in ("scores", "agreement", "timings"):
        stored, fresh = (
            getattr(read_results(folder), table).query("origin != 'measured'").reset_index(drop=True)
            for folder in (RESULTS / name, "fresh")
        )
        pd.testing.assert_frame_equal(stored, fresh)


@pytest.mark.slow
@pytest.mark.parametrize("cluster", ["joblib", "local"])
def test_both_launchers_give_the_serial_result(hydra_main, study, cold_cache, cluster):
    # One launcher also spreads the training of the ground truth.
    study = study if cluster == "joblib" else [*study[:-1], "truth=probe"]
    hydra_main(*study, "out=serial")
    clear_cache()
    # The last step must find everything in the cache, and so never import torch.
    code = "import sys; from rest_repro.__main__ import main; main(); assert 'torch' not in sys.modules"
    subprocess.run(
        [sys.executable, "-c", code, *study, f"+cluster={cluster}", "shards=2", "out=spread"], check=True
    )
    for table in ("scores", "components", "agreement", "ground_truth"):
        found, expected = (getattr(read_results(folder), table) for folder in ("spread", "serial"))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_a_parallel_sweep_leaves_one_table(study, cold_cache):
    command = [
        sys.executable,
        "-m",
        "rest_repro",
        "-m",
        "hydra/launcher=joblib",
        *study,
        "alpha=0.2,0.8",
        "out=out",
    ]
    subprocess.run(command, check=True)
    variants = read_results("out").agreement.groupby("metric")["variant"].agg(set)
    assert (variants["rest"], variants["logme"]) == ({"alpha=0.2", "alpha=0.8"}, {""})


def test_hydra_and_rank_give_one_ranking_and_one_verdict(hydra_main, toy_hub, toy_models, labelled):
    output = hydra_main(*toy_hub, "target=folder", f"target.path={labelled}", "out=out")
    ours, theirs = Ranking(read_results("out")), rank(labelled, toy_models)
    assert json.dumps(ours.results.manifest["verdict"]) == json.dumps(theirs.results.manifest["verdict"])
    assert ours.results.manifest["verdict"]["metric"] == "estimate"
    pd.testing.assert_frame_equal(ours.to_dataframe(), theirs.to_dataframe())
    assert theirs.verdict.split(". ")[0] in " ".join(output.split())
    assert Path("out/report.html").is_file()


def test_each_of_several_rankings_has_its_verdict(hydra_main, study):
    *without_ground_truth, _ = study
    output = hydra_main(*without_ground_truth, "resamples=3", "out=out")
    verdicts = read_results("out").manifest["verdicts"]
    assert [verdict["target"] for verdict in verdicts] == ["first", "second"]
    assert all(verdict["sentences"][0] in " ".join(output.split()) for verdict in verdicts)


def test_a_run_that_is_no_benchmark_ranks_the_models_that_work(hydra_main, toy_models, labelled, tmp_path):
    (tmp_path / "broken.pth").write_bytes(b"not a checkpoint")
    models = ",".join(f"'{name}'" for name in [*toy_models, f"timm:test_vit@{tmp_path / 'broken.pth'}"])
    output = hydra_main(f"hub.models=[{models}]", "target=folder", f"target.path={labelled}", "out=out")
    assert read_results("out").scores["model"].nunique() == 3
    assert "partial" in output


@pytest.mark.parametrize(
    ("target", "paths", "names"),
    [
        ("folder", "A/images,B/images,B/other", ["A/images", "B/images", "other"]),
        ("folders", "A,B", ["A/images", "B/images", "other"]),
    ],
)
def test_swept_folders_of_one_name_are_separate_targets(hydra_main, toy_hub, target, paths, names):
    for seed, path in enumerate(["A/images", "B/images", "B/other"]):
        class_folders(Path(path), each=3, seed=seed)
    options = ["metrics.names=[logme]", "resamples=0", "out=out"]
    hydra_main("-m", *toy_hub, f"target={target}", f"target.path={paths}", *options)
    results = read_results("out")
    assert results.manifest["targets"] == list(results.manifest["data"]) == names
    assert results.scores.groupby("target")["score"].nunique().to_dict() == dict.fromkeys(names, 3)


def test_excluded_folders_are_no_targets(hydra_main, toy_hub):
    for seed, name in enumerate(["birds", "cars", "drafts"]):
        class_folders(Path("sets", name), each=3, seed=seed)
    options = ["target.exclude=[dr*]", "metrics.names=[logme]", "resamples=0", "out=out"]
    hydra_main(*toy_hub, "target=folders", "target.path=sets", *options)
    assert read_results("out").manifest["targets"] == ["birds", "cars"]


def test_a_source_with_the_targets_name_is_recorded_apart(hydra_main, toy_hub):
    class_folders(Path("A/images"), each=3)
    class_folders(Path("B/images"), each=4)
    places = ["target=folder", "target.path=A/images", "source=folder", "source.path=B/images"]
    hydra_main(*toy_hub, *places, "metrics.names=[rest]", "resamples=0", "out=out")
    sizes = {name: one["images"] for name, one in read_results("out").manifest["data"].items()}
    assert sizes == {"images": 9, "images (source)": 12}


@pytest.mark.parametrize("sharding", [["+cluster=joblib"], ["-m", "shard=range(1)"]])
def test_one_shard_gives_the_result(hydra_main, study, cold_cache, sharding):
    output = hydra_main(*study, *sharding, "shards=1", "metrics.names=[logme]", "resamples=0", "out=out")
    assert len(read_results("out").scores) == 6
    assert "Results: out" in output


@pytest.mark.parametrize(
    "override", ["alpha=0.9", "metrics.names=[rest]", "hub=cnn", "weighting=k1", "seed=1"]
)
def test_a_redraw_refuses_what_it_cannot_apply(hydra_main, override):
    with pytest.raises(SystemExit, match=f"cannot apply {override.partition('=')[0]}"):
        hydra_main(f"redraw={RESULTS / 'table1'}", override, "out=out")
    assert not Path("out").exists()


def test_a_redraw_applies_other_tables(hydra_main):
    hydra_main(f"redraw={RESULTS / 'table1'}", "experiment.tables=[regret]", "download=false", "out=out")
    assert [path.name for path in Path("out").glob("*.md")] == ["table_regret.md"]
    assert read_results("out").manifest["experiment"]["title"].startswith("Table 1")


def test_the_models_named_are_the_whole_hub_and_the_plan_lists_them(hydra_main, study, on_log):
    named = [one for one in study if one != "hub=small"]
    options = ["repeats=1", "metrics.names=[logme]", "experiment.tables=[scores]", "experiment.figures=[]"]
    plan = []
    on_log(lambda record: plan.append(record.getMessage()))
    hydra_main("+experiment=benchmark", *named, *options, "download=false", "out=out")
    names = list(read_results("out").manifest["hubs"]["custom"]["models"])
    assert names == TOY_NAMES
    assert all(name in next(text for text in plan if text.startswith("Plan")) for name in names)


@pytest.mark.parametrize(
    ("experiment", "override", "variants"),
    [
        ("benchmark", "samples=20", ["2 labels a class", "all labels"]),
        ("benchmark", "labelled_per_class=3", ["k=2", "samples=200"]),
        ("figure2", "alpha=0.3", ["with images", "zero-shot"]),
        ("figure2", "gamma=0.3", ["with images", "alpha=0.43"]),
        ("sample_size", "weighting=cnn", ["k = 0", "k = 1", "k = 2", "k = 5"]),
    ],
)
def test_a_variant_keeps_its_label_while_it_is_true(hydra_main, study, experiment, override, variants):
    quick = ["repeats=1", "metrics.names=[rankme]", "experiment.tables=[scores]", "experiment.figures=[]"]
    hydra_main(f"+experiment={experiment}", *study, override, *quick, "resamples=0", "out=out")
    assert read_results("out").manifest["variants"] == variants


def test_a_sweep_holds_a_metric_once_for_the_values_that_it_depends_on(hydra_main, study):
    sweep = ["alpha=0.3,0.7", "labelled_samples=9,12", "metrics.names=[logme,rest]", "resamples=0"]
    output = hydra_main("-m", *study, *sweep, "out=out")
    results = read_results("out")
    expected = {"logme": ["labelled_samples=9", "labelled_samples=12"], "rest": ["alpha=0.3", "alpha=0.7"]}
    for table, rows in ((results.scores, 6), (results.agreement, 2), (results.timings, 12)):
        counts = table.query("metric in @expected").groupby(["metric", "variant"]).size().to_dict()
        assert counts == {(metric, variant): rows for metric in expected for variant in expected[metric]}
    assert results.scores.query("metric == 'logme'")["alpha"].isna().all()
    assert "LogME, alpha" not in output
    table = pd.read_csv("out/table_agreement.csv").query("metric in @expected")
    assert table.groupby("metric")["variant"].agg(list).to_dict() == expected


@pytest.mark.parametrize(
    ("options", "resampled"), [([], False), (["labelled_samples=20"], True), (["resamples=2"], True)]
)
def test_a_large_split_is_resampled_only_on_request(
    hydra_main, toy_hub, labelled, monkeypatch, options, resampled
):
    monkeypatch.setattr("rest_repro.grid._study.DEFAULT_LABELLED_SAMPLES", 20)
    hydra_main(
        *toy_hub, "target=folder", f"target.path={labelled}", "metrics.names=[knn]", *options, "out=out"
    )
    assert bool(read_results("out").manifest["verdict"]["first_share"]) == resampled


def test_a_sweep_records_each_jobs_own_preprocessing(hydra_main, study):
    hydra_main("-m", *study, "preprocess=crop,squash", "metrics.names=[logme]", "resamples=0", "out=out")
    manifest = read_results("out").manifest
    records = [next(iter(one["models"]["custom"].values())) for one in (manifest, manifest["jobs"][1])]
    assert [one["preprocessing"]["geometry"]["interpolation"] for one in records] == ["bicubic", "bilinear"]


def test_a_metric_without_labels_comes_once_though_gamma_changes_rests_sample(hydra_main, toy_hub, flat):
    options = ["metrics.names=[rankme,rest]", "resamples=0", "out=out"]
    hydra_main("-m", *toy_hub, "target=folder", f"target.path={flat}", "gamma=0,0.2", *options)
    assert read_results("out").scores["metric"].value_counts().to_dict() == {"rest": 6, "rankme": 3}
