import copy
import csv
import html.parser

import numpy as np
import pandas as pd
import pytest
import torch
from made_images import make_twins
from PIL import Image, PngImagePlugin
from toys import class_folders, flat_folder, modules, networks, picture, small_network

import rest_repro
from rest_repro import RestError, rank
from rest_repro.features import published_card
from rest_repro.models import parse_models


def gaps(ranking):
    return {gap["what"]: gap["reason"] for gap in ranking.results.manifest["not_measured"]}


def details(ranking):
    return [one for one in ranking.results.manifest["verdict"]["details"] if "more labels" not in one]


def test_a_few_unlabelled_images_are_ranked_by_rest_and_the_labelled_metrics_say_why_not(flat, toy_models):
    ranking = rank(flat, toy_models, samples=8)
    table = ranking.to_dataframe()
    assert list(table)[:6] == ["rank", "model", "triangles_prior", "rest", "first_share", "parameters"]
    assert list(table["rank"]) == [1, 2, 3]
    assert table["rest"].is_monotonic_decreasing
    assert table["first_share"].sum() == pytest.approx(1)
    assert (table["images_per_second"] > 0).all()
    assert set(gaps(ranking)) == {"Ridge", "k-NN", "LEEP", "LogME"}
    assert "needs labels" in str(ranking)
    assert any("ImageNet" in note for note in ranking.results.manifest["notes"])


def test_with_labels_the_estimate_orders_the_table_and_rest_is_still_shown(labelled):
    table = rank(labelled, networks()).to_dataframe()
    assert list(table)[:4] == ["rank", "model", "ridge", "rest"]
    assert table["estimate"].is_monotonic_decreasing


def test_scores_equal_those_of_a_plain_forward_pass(labelled):
    models = modules()
    table = rank(labelled, models, preprocess="squash").to_dataframe().set_index("model")
    paths = sorted(labelled.glob("*/*.png"))
    pixels = np.stack([Image.open(path).resize((224, 224), Image.Resampling.BILINEAR) for path in paths])
    batch = (
        torch.tensor((pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
        .float()
        .permute(0, 3, 1, 2)
    )
    labels = [path.parent.name for path in paths]
    for name, model in models.items():
        with torch.no_grad():
            features, logits = model.eval()[:-1](batch).numpy(), model(batch).numpy()
        assert table.loc[name, "logme"] == pytest.approx(rest_repro.metrics.logme(features, labels), rel=1e-4)
        assert table.loc[name, "leep"] == pytest.approx(rest_repro.metrics.leep(logits, labels), rel=1e-4)


def test_one_forward_pass_for_each_model_and_image_serves_every_metric(labelled, forwarded):
    rank(labelled, networks(2), metrics=["core", "rankme", "knn"], samples=10)
    assert sum(forwarded) == 2 * (24 + 10)


def test_modules_are_left_as_they_were(labelled):
    models = modules()
    models["net0"].train()
    models["net1"].double()
    before = copy.deepcopy(models)
    threads = torch.get_num_threads()
    rank(labelled, models)
    assert torch.get_num_threads() == threads
    for name, model in models.items():
        for layer, was in zip(model.modules(), before[name].modules(), strict=True):
            assert (type(layer), layer.training) == (type(was), was.training)
            assert not layer._forward_hooks
            assert not layer._forward_pre_hooks
        torch.testing.assert_close(model.state_dict(), before[name].state_dict(), rtol=0, atol=0)


def test_pil_images_and_torch_data_sets_give_the_scores_of_the_folder(labelled):
    from torchvision.datasets import ImageFolder

    paths = sorted(labelled.glob("*/*.png"))
    images, labels = [Image.open(path).convert("RGB") for path in paths], [path.parent.name for path in paths]
    options = {"samples": 24, "resamples": 0}
    expected = rank(labelled, networks(), **options).to_dataframe()[["model", "rest", "logme"]]
    for ranking in (
        rank(images, networks(), labels=labels, **options),
        rank(ImageFolder(labelled), networks(), **options),
    ):
        pd.testing.assert_frame_equal(ranking.to_dataframe()[list(expected)], expected, rtol=1e-4)


def test_a_users_metric_plugs_in_as_a_function_or_from_a_file(labelled, tmp_path):
    def width(features):
        return features.shape[1]

    (tmp_path / "mine.py").write_text("def classes(labels):\n    return len(set(labels))\n")
    table = rank(labelled, networks(), metrics=[width, f"{tmp_path / 'mine.py'}:classes"]).to_dataframe()
    assert table[["model", "width", "classes"]].to_numpy().tolist() == [
        ["net2", 16, 3],
        ["net1", 12, 3],
        ["net0", 8, 3],
    ]


def test_a_users_metric_is_never_answered_from_the_cache(labelled, toy_models):
    for value in (1, 2):

        def mine(features, value=value):
            return value

        assert set(rank(labelled, toy_models, metrics=mine, resamples=0).to_dataframe()["mine"]) == {value}


def test_the_same_weights_twice_tie_and_nobody_wins(labelled):
    ranking = rank(labelled, {name: small_network(0) for name in "abc"}, verbose=True)
    assert list(ranking.to_dataframe()["rank"]) == [1, 1, 1]
    assert ranking.winner is None
    assert "No winner: a, b and c tie" in ranking.verdict
    assert "LogME gives every model the same score" in str(ranking)


def test_a_winner_that_resampling_overturns_is_not_called_one(labelled):
    def noise(features):
        return np.random.default_rng(np.frombuffer(features.tobytes(), np.uint32)).random()

    ranking = rank(labelled, networks(), metrics=noise)
    assert ranking.winner is None
    assert "No clear winner" in ranking.verdict


def test_a_steady_winner_is_named_and_disagreement_is_said(labelled):
    def wide(features):
        return features.shape[1]

    def narrow(features):
        return -features.shape[1]

    ranking = rank(labelled, networks(), metrics=[wide, narrow], resamples=10)
    assert ranking.winner == "net2"
    assert "10 of 10" in ranking.verdict
    assert details(ranking) == ["The highest scores: net2 under wide; net0 under narrow."]


def test_a_saturated_metric_warns_and_does_not_order_the_ranking(tmp_path, toy_models):
    ranking = rank(class_folders(tmp_path / "few", each=3), toy_models, metrics=["hscore", "rest"])
    assert ranking.results.manifest["verdict"]["metric"] == "rest"
    assert "Left out for too few images: H-score." in details(ranking)


def test_one_model_is_refused_and_two_warn(flat, forwarded):
    with pytest.raises(RestError, match="at least two"):
        rank(flat, small_network(0))
    assert not forwarded
    assert any("two models" in note.lower() for note in rank(flat, networks(2)).results.manifest["notes"])


def test_copies_of_one_image_have_no_winner():
    ranking = rank([picture(0)] * 8, networks())
    assert ranking.winner is None
    assert ranking.verdict.startswith("No winner: the sampled images are copies of one")


def test_a_metric_that_cannot_score_the_first_model_does_not_vote(labelled):
    def width(features):
        return features.shape[1]

    models = networks() | {"headless": {"model": small_network(3, width=12), "classifier_layer": "none"}}
    ranking = rank(labelled, models, metrics=[width, "leep"])
    assert ranking.results.manifest["verdict"]["winner"] == "headless"
    assert details(ranking) == []


def test_one_class_runs_rest_alone(tmp_path):
    ranking = rank([picture(seed) for seed in range(6)], networks(), labels=["cat"] * 6)
    assert "rest" in ranking.to_dataframe()
    assert set(gaps(ranking)) == {"Ridge", "k-NN", "LEEP", "LogME"}


@pytest.mark.parametrize("scarce", ["images", "source"])
def test_source_and_target_get_the_same_number_of_images(flat, labelled, scarce):
    images, source = (flat, labelled) if scarce == "images" else (labelled, flat)
    ranking = rank(images, networks(), source=source, samples=20, metrics="rest")
    assert [sample["images"] for sample in ranking.results.manifest["samples"]] == [12, 12]
    assert "ReST sampled 12 images, not 20" in str(ranking)


def test_gamma_zero_reads_no_image(flat, forwarded):
    ranking = rank(flat, networks(), gamma=0, metrics="rest")
    assert not forwarded
    assert "read no image" in ranking.verdict
    assert "No image was read" in (ranking.save("zero") / "report.html").read_text(encoding="utf-8")


def test_no_source_is_labelled_a_variant(flat):
    ranking = rank(flat, networks(), source="none")
    assert set(ranking.results.scores["source"]) == {"none"}
    assert "variant" in str(ranking)


def test_a_model_that_fails_leaves_a_partial_ranking(flat, toy_models, tmp_path):
    (tmp_path / "broken.pth").write_bytes(b"not a checkpoint")
    ranking = rank(flat, [f"timm:test_resnet@{tmp_path / 'broken.pth'}", *toy_models])
    assert len(ranking.to_dataframe()) == 3
    assert "partial" in ranking.verdict
    assert any("broken.pth" in what for what in gaps(ranking))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["logmee"]}, "logme"),
        ({"preprocess": "sqash"}, "squash"),
        ({"device": "gpu"}, "cpu"),
        ({"alpha": 1.5}, r"0\.\.1"),
        ({"models": ["resnet1", "resnet50"]}, "resnet1[0-9]"),
        ({"metrics": "logme"}, "needs labels"),
        ({"metrics": "nowhere.py:mine"}, "Cannot import"),
    ],
)
def test_mistakes_are_refused_before_any_network_runs(flat, forwarded, options, message):
    with pytest.raises(RestError, match=message):
        rank(flat, **{"models": networks(), "download": False, **options})
    assert not forwarded


def test_a_folder_with_every_fault_gives_the_stable_ranks_of_its_clean_twin(tmp_path, monkeypatch):
    make_twins(tmp_path)
    results = {}
    for name in ("clean", "faulty"):
        monkeypatch.setenv("REST_REPRO_CACHE", str(tmp_path / f"cache of {name}"))
        results[name] = rank(tmp_path / name, networks(), samples=15).results
    for table in ("components", "scores"):
        clean, faulty = (getattr(one, table).drop(columns="target") for one in results.values())
        pd.testing.assert_frame_equal(faulty, clean, rtol=1e-6)
    assert len(results["faulty"].manifest["skipped_images"]["faulty"]) == 26


def test_only_sampled_images_and_their_replacements_are_decoded_and_bad_ones_are_named_once(
    tmp_path, monkeypatch
):
    folder = flat_folder(tmp_path / "many", count=60)
    for index in range(30):
        (folder / f"cut{index}.png").write_bytes((folder / f"{index}.png").read_bytes()[:300])
    # Reading looks into a few files, to tell images from masks.
    plan = rank(folder, networks(), samples=20, source="none", dry_run=True)
    opened, prepare = [], PngImagePlugin.PngImageFile.load_prepare  # which Pillow calls once for a decoding
    monkeypatch.setattr(
        PngImagePlugin.PngImageFile, "load_prepare", lambda one: opened.append(1) or prepare(one)
    )
    ranking = plan.run()
    skipped = ranking.results.manifest["skipped_images"]["many"]
    assert skipped
    # Sampling again may bring others among the six that the report shows.
    assert 20 <= len(opened) - len(skipped) <= 20 + 6
    assert [str(ranking).count(name) for name in skipped] == [1] * len(skipped)


def test_a_folder_of_only_broken_files_is_refused_with_a_cause(tmp_path):
    (tmp_path / "bad").mkdir()
    for index in range(3):
        (tmp_path / "bad" / f"{index}.jpg").write_bytes(b"nonsense %d" % index)
    with pytest.raises(RestError, match=r"No image of bad can be read.*\.jpg"):
        rank(tmp_path / "bad", networks())


def test_ground_truth_is_joined_and_unmatched_names_are_listed(labelled, tmp_path):
    def width(features):
        return features.shape[1]

    (tmp_path / "truth.csv").write_text(
        "model;target;accuracy\nNET0;shapes;70,5\nnet1;shapes;80\nnet2;shapes;90\nnet9;shapes;60\n"
    )
    ranking = rank(labelled, networks(), metrics=width, ground_truth=tmp_path / "truth.csv", out="out")
    assert rest_repro.read_results("out").agreement.query("metric == 'width'")["tau_w"].tolist() == [
        pytest.approx(1)
    ]
    assert "net9" in str(ranking)
    assert ["width", "1.00", "1.00", "0.00"] in [line.split() for line in str(ranking).splitlines()]


@pytest.mark.parametrize(
    ("step", "offset", "tau"),
    [(1e-15, 1, np.nan), (1e-5, 1, 1), (1e-200, 0, 1)],
    ids=["noise", "close", "tiny"],
)
def test_round_off_earns_no_tau(labelled, tmp_path, step, offset, tau):
    def score(features):
        return offset + step * features.shape[1]

    (tmp_path / "truth.csv").write_text("model,accuracy\nnet0,70\nnet1,80\nnet2,90\n")
    ranking = rank(labelled, networks(), metrics=score, ground_truth=tmp_path / "truth.csv", resamples=0)
    assert ranking.results.scores["score"].nunique() == 3
    row = ranking.results.agreement.set_index("metric").loc["score"]
    assert row["tau_w"] == pytest.approx(tau, nan_ok=True)
    assert row["regret"] == pytest.approx(10 if np.isnan(tau) else 0)


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses |= {value for name, value in attributes if name in ("src", "href")}

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_in_the_report_and_the_tables(flat):
    (flat / "0.png").rename(flat / "<img src=x>&amp;.png")
    names = ["<script>alert(1)</script>", "=SUM(A1)", "a_b & 100%"]
    folder = rank(flat, dict(zip(names, networks().values(), strict=True))).save("out")
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "link"}
    assert all(address.startswith("data:image/jpeg;base64,") for address in page.addresses)
    assert "svg" in page.tags
    for text in [*names, "<img src=x>&amp;.png", "Layers used", "four components"]:
        assert text in page.text
    with (folder / "scores.csv").open(encoding="utf-8") as file:
        assert "'=SUM(A1)" in {row["model"] for row in csv.DictReader(file)}
    assert set(rest_repro.read_results(folder).scores["model"]) == set(names)


def test_each_models_resolved_preprocessing_is_recorded(flat):
    own = {"model": small_network(5), "mean": 0.5, "std": [0.1, 0.2, 0.3], "size": 112}
    recorded = rest_repro.read_results(
        rank(flat, modules(2) | {"own": own}, resamples=0).save("out")
    ).manifest["models"]
    assert recorded["custom"]["own"]["preprocessing"] == {
        "geometry": {"size": [112, 112], "resize": 128, "interpolation": "bilinear"},
        "mean": [0.5, 0.5, 0.5],
        "std": [0.1, 0.2, 0.3],
    }
    assert recorded["custom"]["net0"]["preprocessing"]["geometry"]["size"] == [224, 224]


def test_only_published_weights_have_an_imagenet_accuracy():
    specs = parse_models(["resnet50.a1_in1k", "timm:resnet50.a1_in1k@hf:someone/detector", small_network(0)])
    assert [published_card(spec).imagenet_accuracy for spec in specs] == [80.382, None, None]


def test_the_report_counts_a_tie_as_chance_as_the_tables_do(labelled, tmp_path):
    (tmp_path / "truth.csv").write_text("model,accuracy\nnet0,70\nnet1,80\nnet2,90\n")
    folder = rank(labelled, networks(), metrics=lambda labels: 1, ground_truth=tmp_path / "truth.csv").save(
        "out"
    )
    assert "0.000<small>a tie, which counts as chance" in (folder / "report.html").read_text(encoding="utf-8")
    assert "0.000^" in (folder / "table_agreement.md").read_text(encoding="utf-8")
