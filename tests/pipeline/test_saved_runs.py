"""`save_embeddings=DIR` and `embeddings=DIR`."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from toys import TOY_NAMES, class_folders, clear_cache, flat_folder

from rest_repro import rank, read_embeddings, read_results

pytestmark = pytest.mark.usefixtures("shared_cache")
KEY = ["target", "variant", "seed", "metric", "model"]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    for seed, target in enumerate(("first", "second")):
        class_folders(root / "targets" / target, each=7, seed=seed)
    flat_folder(root / "pile", 30, seed=9)
    return root


@pytest.fixture
def command(toy_hub, images):
    places = [f"target.path={images / 'targets'}", f"source.path={images / 'pile'}"]
    return [*toy_hub, "target=folders", "source=folder", *places, "resamples=0"]


@pytest.fixture
def saved(hydra_main, command, images):
    if not (once := images / "saved").exists():
        hydra_main(*command, "k=4", "repeats=2", "metrics=none", f"save_embeddings={once}")
    return shutil.copytree(once, Path("saved"))


def scores(folder):
    return read_results(folder).scores.sort_values(KEY, ignore_index=True)


@pytest.mark.parametrize(
    "options",
    [
        ["k=4", "metrics.names=[rest,leep,logme,rankme,etran]"],
        ["k=2", "repeats=2", "labelled_per_class=3", "alpha=0.3", "metrics.names=[rest,logme]"],
        ["k=4", "seed=1", "labelled_samples=12", "metrics.names=[rest,nce]"],
        ["k=0", "metrics.names=[rest]"],
    ],
    ids=lambda options: " ".join(options),
)
def test_embeddings_give_the_scores_of_the_images(hydra_main, command, saved, options):
    hydra_main(*command, *options, "out=direct")
    hydra_main("embeddings=saved", "resamples=0", *options, "out=later")
    pd.testing.assert_frame_equal(scores("later"), scores("direct"), atol=1e-4, rtol=1e-4)
    assert not read_results("later").manifest["not_measured"]


def test_the_saving_command_works_once_its_images_are_gone(hydra_main, toy_hub, labelled, forwarded):
    command = [*toy_hub, "target=folder", f"target.path={labelled}", "resamples=0"]
    hydra_main(*command, "save_embeddings=saved", "out=first")
    shutil.rmtree(labelled)
    clear_cache()
    forwarded.clear()
    hydra_main(*command, "embeddings=saved", "out=later")
    assert not forwarded
    pd.testing.assert_frame_equal(scores("later"), scores("first"))


def test_saving_alone_scores_nothing_even_under_an_experiment(hydra_main, command):
    hydra_main(*command, "+experiment=table2", "metrics=none", "save_embeddings=saved")
    assert sorted(str(path.parent) for path in Path().rglob("manifest.json")) == [
        "saved/custom/first",
        "saved/custom/second",
    ]


def test_saving_alone_fails_if_something_is_not_saved(hydra_main, toy_hub):
    with pytest.raises(SystemExit, match="Embeddings are missing for hub custom on cifar10"):
        hydra_main(*toy_hub, "target=cifar10", "download=false", "metrics=none", "save_embeddings=saved")


def test_a_second_save_adds_what_is_missing_and_replaces_nothing_else(hydra_main, command, saved):
    kept = (saved / "custom/first/manifest.json").stat().st_mtime_ns
    shutil.rmtree(saved / "custom/second")
    hydra_main(*command, "k=4", "repeats=2", "metrics=none", "save_embeddings=saved")
    assert (saved / "custom/second/manifest.json").exists()
    with pytest.raises(SystemExit, match="saving would delete them"):
        hydra_main(*command, "k=3", "metrics=none", "save_embeddings=saved")
    assert (saved / "custom/first/manifest.json").stat().st_mtime_ns == kept


def test_a_folder_of_an_earlier_release_can_be_finished(hydra_main, command, saved):
    path = saved / "custom/first/manifest.json"
    manifest = json.loads(path.read_text())
    recipe = manifest["recipe"]
    for part in (recipe["hub"], *recipe["variants"]):
        del part["order"]
    del recipe["hub"]["only"], recipe["members"], recipe["target"]["group_pattern"]
    path.write_text(json.dumps(manifest))
    shutil.rmtree(saved / "custom/second")
    hydra_main(*command, "k=4", "repeats=2", "metrics=none", "save_embeddings=saved")
    assert (saved / "custom/second/manifest.json").exists()


def test_a_second_save_renews_an_older_format(hydra_main, command, saved):
    manifest = saved / "custom/first/manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 3', '"format_version": 1'))
    hydra_main(*command, "k=4", "repeats=2", "metrics=none", "save_embeddings=saved")
    assert '"format_version": 3' in manifest.read_text()


def test_a_sample_that_was_not_saved_costs_only_its_metric(hydra_main, saved):
    output = hydra_main("embeddings=saved", "seed=7", "resamples=0", "metrics.names=[rest,logme]", "out=out")
    assert set(scores("out")["metric"]) == {"logme"}
    assert "not the sample of seed 7" in " ".join(output.split())


def test_some_models_on_one_target_without_the_source(hydra_main, saved):
    names = TOY_NAMES[:2]
    chosen = [
        "hub.models=[" + ",".join(f"'{name}'" for name in names) + "]",
        "target=folder",
        "target.path=second",
    ]
    hydra_main("embeddings=saved", *chosen, "source=none", "resamples=0", "metrics.names=[rest]", "out=out")
    assert scores("out")[["target", "source", "model"]].to_numpy().tolist() == [
        ["second", "none", name] for name in sorted(names)
    ]


def test_a_damaged_file_costs_only_its_target(hydra_main, saved):
    next(saved.glob("custom/first/*.safetensors")).write_bytes(b"cut short")
    output = hydra_main("embeddings=saved", "resamples=0", "metrics.names=[logme]", "out=out")
    assert set(scores("out")["target"]) == {"second"}
    assert "checksum" in output


def test_hydra_and_rank_open_each_others_folders(hydra_main, saved, images, toy_models):
    hydra_main("embeddings=saved/custom/first", "resamples=0", "metrics.names=[rest]", "out=one")
    ranking = rank(saved / "custom/first", metrics="rest", resamples=0, out="ranked")
    assert list(scores("ranked")["score"]) == pytest.approx(list(scores("one")["score"]))
    options = {"metrics": ["rest", "logme"], "resamples": 0, "seed": 3, "labelled_samples": 12}
    rank(
        images / "targets/first",
        toy_models,
        source=images / "pile",
        save_embeddings="kept",
        out="two",
        **options,
    )
    hydra_main("embeddings=kept", "resamples=0", "metrics.names=[rest,logme]", "out=three")
    assert list(scores("three")["score"]) == pytest.approx(list(scores("two")["score"]), abs=1e-4)
    assert len(ranking.to_dataframe()) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["embeddings=nowhere"], "holds no embeddings"),
        (["embeddings=saved", "+experiment=table1"], "not of aircraft"),
        (["embeddings=saved", "hub=cnn"], "no embeddings of hub cnn"),
        (["embeddings=saved", "hub.models=[resnet18]"], "Unknown model"),
        (["embeddings=saved", "preprocess=squash"], "made with preprocess 'native'"),
        (["embeddings=saved", "precision=bfloat16"], "made with precision 'float32'"),
        (["embeddings=saved", "source=mini_imagenet"], "made with source 'pile'"),
        (["embeddings=saved", "truth=probe"], "needs the images"),
        (["embeddings=saved", "save_embeddings=other"], "not both"),
        (["-m", "save_embeddings=other", "seed=0,1"], "Save them once"),
        (["save_embeddings=out/inside", "out=out"], "outside out"),
        (["save_embeddings=saved/custom/first"], "embeddings of one ranking"),
    ],
)
def test_what_embeddings_cannot_give_is_refused(hydra_main, saved, forwarded, arguments, message):
    with pytest.raises(SystemExit, match=message):
        hydra_main(*arguments, "download=false")
    assert not forwarded


def test_a_second_save_without_its_source_leaves_the_folder_and_scores_it(
    hydra_main, toy_hub, labelled, flat
):
    command = [*toy_hub, "target=folder", f"target.path={labelled}", "source=folder", f"source.path={flat}"]
    command += ["metrics.names=[rest]", "resamples=0", "save_embeddings=kept"]
    hydra_main(*command, "out=first")
    for path in flat.iterdir():
        path.unlink()
    hydra_main(*command, "out=again")
    assert read_results("again").scores.equals(read_results("first").scores)


CAVEAT = "favours the metrics that resemble a probe"
SCORED = ["resamples=0", "metrics.names=[rest,logme]"]


@pytest.fixture
def probed(hydra_main, toy_hub):
    """The command that saved two targets with a probe's accuracies. Its results are in `first`."""
    for seed, target in enumerate(("one", "two")):
        class_folders(Path("sets", target), each=7, seed=seed)
    command = [*toy_hub, "target=folders", "target.path=sets", "source=none", *SCORED]
    hydra_main(*command, "save_embeddings=kept", "truth=probe", "out=first")
    return command


def has_caveat(folder):
    return CAVEAT in Path(folder, "table_agreement.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("more", [[], ["truth=probe"], ["ground_truth=first/ground_truth.csv"]])
def test_accuracies_and_their_caveat_travel_with_the_embeddings(hydra_main, probed, more):
    shutil.rmtree("sets")
    hydra_main("embeddings=kept", *SCORED, *more, "out=later")
    first, later = read_results("first"), read_results("later")
    assert {"rest", "logme"} <= set(first.agreement["metric"])
    pd.testing.assert_frame_equal(later.agreement, first.agreement)
    assert later.manifest["ground_truth"] == first.manifest["ground_truth"]
    assert has_caveat("later")


def test_some_models_get_their_own_accuracies(hydra_main, probed):
    models = "hub.models=[" + ",".join(f"'{name}'" for name in TOY_NAMES[:2]) + "]"
    hydra_main("embeddings=kept/custom/two", models, "hub.name=pair", *SCORED, "out=later")
    expected = read_results("first").ground_truth.query("target == 'two' and model in @TOY_NAMES[:2]")
    assert read_results("later").ground_truth.equals(expected.assign(hub="pair").reset_index(drop=True))


def test_other_accuracies_win_and_get_no_caveat(hydra_main, probed):
    table = pd.read_csv("first/ground_truth.csv").assign(accuracy=[10, 20, 30, 40, 50, 60])
    table.to_csv("first/ground_truth.csv", index=False)
    hydra_main("embeddings=kept", *SCORED, "ground_truth=first/ground_truth.csv", "out=later")
    assert sorted(read_results("later").ground_truth["accuracy"]) == [10, 20, 30, 40, 50, 60]
    assert not has_caveat("later")
    hydra_main("embeddings=kept", *SCORED, "truth=none", "out=later")
    assert read_results("later").ground_truth.empty
    with pytest.raises(SystemExit, match="not saved with its accuracies"):
        hydra_main("embeddings=kept", *SCORED, "truth=probe", "truth.validation=0.4")


def test_accuracies_join_saved_embeddings_and_outlive_later_saves(hydra_main, probed):
    for truth in ("none", "probe", "none"):
        hydra_main(*probed, "save_embeddings=other", f"truth={truth}", "out=out")
    read_embeddings("other/custom/one").save("other/custom/one")
    for target in ("one", "two"):
        hydra_main(f"embeddings=other/custom/{target}", *SCORED, "out=later")
        expected = read_results("first").ground_truth.query("target == @target")
        assert list(read_results("later").ground_truth["accuracy"]) == list(expected["accuracy"])


def test_accuracies_never_pass_for_those_of_other_images(hydra_main, probed, warned):
    extra = next(class_folders(Path("extra"), each=1, seed=5).rglob("*.*"))
    shutil.copy(extra, Path("sets/two", extra.parent.name, f"new{extra.suffix}"))
    hydra_main(*probed, "save_embeddings=kept", "out=out")
    hydra_main("embeddings=kept", *SCORED, "out=later")
    assert set(read_results("later").ground_truth["target"]) == {"one"}
    assert any("saved again with other images" in text for text, _ in warned)
    hydra_main(*probed, "save_embeddings=kept", "truth=probe", "out=out")
    hydra_main("embeddings=kept", *SCORED, "out=later")
    assert read_results("later").ground_truth.equals(read_results("out").ground_truth)


def test_accuracies_of_two_protocols_share_no_table(hydra_main, probed):
    again = ["target.exclude=[one]", "truth=probe", "truth.validation=0.4"]
    hydra_main(*probed, "save_embeddings=other", *again, "out=out")
    shutil.copytree("kept/custom/one", "other/custom/one")
    with pytest.raises(SystemExit, match="trained in different ways"):
        hydra_main("embeddings=other", *SCORED)
