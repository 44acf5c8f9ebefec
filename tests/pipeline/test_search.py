"""`rank(search=True)`, with small networks."""

import json
import threading

import pandas as pd
import pytest
from toys import class_folders, flat_folder, small_network

from rest_repro import RestError, embed, features, rank, read_embeddings, read_results
from rest_repro._records import Settings
from rest_repro.cli import main
from rest_repro.features import Failure, Located
from rest_repro.inputs import Sampler, read_images
from rest_repro.models import Weights, parse_models
from rest_repro.search import _downloads


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("search") / "shapes", each=32)


def networks(count=5):
    return {f"net{seed}": {"model": small_network(seed, 2 + 3 * seed), "size": 32} for seed in range(count)}


def images_seen(ranking):
    return {model["name"]: model["images_seen"] for model in ranking.to_dict()["models"]}


def test_no_image_is_embedded_twice_and_the_finalists_score_as_in_a_plain_run(images, forwarded):
    ranking = rank(images, networks(), search=True, source="none")
    seen = images_seen(ranking)
    assert sum(forwarded) == sum(seen.values()) < 5 * 96
    assert list(seen.values()) == sorted(seen.values(), reverse=True)
    finalists = ranking.to_dataframe().set_index("model")
    assert {seen[name] for name in finalists.index} == {96}
    plain = rank(images, networks(), source="none").to_dataframe().set_index("model").loc[finalists.index]
    pd.testing.assert_series_equal(finalists["ridge"], plain["ridge"], rtol=1e-4)
    assert (finalists["estimate"] <= plain["estimate"] + 1e-9).all()
    assert "Dropped after 24 images" in str(ranking)
    folder = ranking.save("out")
    assert "The search" in (folder / "report.html").read_text(encoding="utf-8")
    assert len(read_results(folder).manifest["search"]["entrants"]) == 5


def test_ctrl_c_gives_the_best_so_far_and_a_second_search_goes_on(images, toy_models, on_batch):
    forwarded, stop_after = [], 3 * 24

    def count_or_interrupt(batch):
        if sum(forwarded) >= stop_after:
            raise KeyboardInterrupt
        forwarded.append(len(batch))

    on_batch(count_or_interrupt)
    stopped = rank(images, toy_models, search=True, source="none")
    assert set(images_seen(stopped).values()) == {24}
    assert "was stopped" in stopped.verdict
    stop_after = float("inf")
    finished = rank(images, toy_models, search=True, source="none")
    assert sum(forwarded) == sum(images_seen(finished).values())


def test_a_deadline_stops_a_network_and_keeps_what_it_did(images, toy_models, forwarded):
    samples = features.sample(Sampler(read_images(images)), None, Settings(source="none"))
    located = features.locate_models(parse_models(toy_models[:1]), download=False)
    with pytest.raises(RestError, match="did not finish in time"):
        features.embed(samples, located, features.Execution(deadline=0))
    assert sum(forwarded) < 96
    forwarded.clear()
    features.embed(samples, located, features.Execution())
    assert 0 < sum(forwarded) < 96


def test_a_second_search_saves_its_finalists_beside_those_of_the_first(images, forwarded):
    first = rank(images, networks(2), search=True, save_embeddings="saved", max_parameters=2000)
    earlier = read_embeddings("saved").models
    assert earlier == list(first.to_dataframe()["model"])
    # None of the earlier finalists is within this limit.
    more = networks(2) | {"tiny": {"model": small_network(9, 1), "size": 32}}
    limit = sum(tensor.numel() for tensor in more["tiny"]["model"].parameters())
    rank(images, more, search=True, save_embeddings="saved", max_parameters=limit, out="out")
    assert set(read_results("out").scores["model"]) == {"tiny"}
    assert read_embeddings("saved").models == ["tiny", *earlier]
    assert "rest" in rank("saved").to_dataframe()

    forwarded.clear()
    with pytest.raises(RestError, match="holds the embeddings of tiny"):
        rank(images, networks(2), search=True, save_embeddings="saved")
    assert not forwarded


def test_each_size_is_a_candidate(images, checkpoints, capsys):
    main([str(images), "--models", checkpoints[0], "--sizes", "32", "48", "--search", "--json"])
    models = json.loads(capsys.readouterr().out)["models"]
    assert sorted(model["name"].partition("#")[2] for model in models) == ["size=32", "size=48"]
    assert models[0]["name"].endswith(str(models[0]["size"]))


def test_a_model_over_a_limit_is_left_out_by_name(images):
    ranking = rank(images, networks(3), search=True, max_parameters=2000)
    assert set(images_seen(ranking)) == {"net0", "net1"}
    assert "net2 is over --max-parameters" in str(ranking)
    with pytest.raises(RestError, match="over --max-latency"):
        rank(images, networks(2), search=True, max_latency="0.00001ms")


def test_the_whole_catalogue_without_weights_is_refused_in_a_few_lines(images, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    plan = rank(images, search=True, download=False, max_parameters="3M", dry_run=True)
    assert len(plan.to_dict()["models"]) > 10
    assert "within 10 minutes, in rounds of 24, 48, 96 images" in " ".join(str(plan).split())
    with pytest.raises(RestError, match="No candidate finished") as refusal:
        plan.run()
    assert str(refusal.value).count("\n") < 3


def test_without_labels_it_lists_images_to_label_and_reads_the_list_back(tmp_path):
    ranking = rank(flat_folder(tmp_path / "pile", count=60), networks(3), search=True, out="out")
    assert "Fill in to_label.csv" in ranking.verdict
    table = pd.read_csv("out/to_label.csv")
    assert table["path"].nunique() == 40
    table["label"] = [f"tint {int(path.split('/')[-1].removesuffix('.png')) % 3}" for path in table["path"]]
    table.to_csv("out/to_label.csv", index=False)
    assert rank("out/to_label.csv", networks(3), out="out").recommended
    pd.testing.assert_frame_equal(pd.read_csv("out/to_label.csv"), table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": "10m"}, "Add --search"),
        ({"search": True, "budget": "soon"}, "such as 90s"),
        ({"sizes": [0]}, "sizes"),
        ({"sizes": [10**6]}, "4096"),
    ],
)
def test_mistakes_are_refused_before_any_network_runs(images, forwarded, options, message):
    with pytest.raises(RestError, match=message):
        rank(images, networks(), **options)
    assert not forwarded


def test_embeddings_cannot_be_searched(labelled):
    with pytest.raises(RestError, match="need the images"):
        rank(embed(labelled, networks(2)), search=True)


class Spec(str):
    name = property(str)


def test_weights_are_fetched_one_ahead_and_only_fetched_ones_are_deleted(tmp_path, monkeypatch):
    fetched = {name: threading.Event() for name in "abcd"}

    def locate_models(specs, *, download):
        (spec,), file = specs, tmp_path / specs[0]
        if download and spec != "gone":
            file.write_bytes(b"1234")
            fetched[spec].set()
        return (
            Located([(spec, Weights("", "", (file,)))])
            if file.exists()
            else Located([], {spec: Failure("not there")})
        )

    monkeypatch.setattr(_downloads, "locate_models", locate_models)
    monkeypatch.setattr(_downloads.models, "download_sizes", lambda *_, **__: [None])
    monkeypatch.setattr(_downloads, "_MOST_BYTES", 8)
    (tmp_path / "own").write_bytes(b"1234")
    downloads = _downloads.Downloads(list(map(Spec, ["a", "gone", "own", "b", "c", "d"])), download=True)
    assert [downloads.next(float("inf")).models[0][0] for _ in range(2)] == ["own", "a"]
    assert fetched["b"].wait(30)
    assert not fetched["c"].wait(0.05)
    assert [downloads.next(float("inf")).models[0][0] for _ in range(3)] == ["b", "c", "d"]
    assert (downloads.next(float("inf")), downloads.failures) == (None, {"gone": Failure("not there")})
    downloads.trim(["a", "b", "c", "own"])
    assert sorted(path.name for path in tmp_path.iterdir() if path.is_file()) == ["a", "d", "own"]


def test_a_users_checkpoint_and_weights_that_another_size_needs_are_never_deleted(tmp_path, monkeypatch):
    def file_of(spec):
        return tmp_path / spec.partition("#")[0]

    def locate_models(specs, *, download):
        if not download:  # even the user's checkpoint lacks its config
            return Located()
        file_of(specs[0]).write_bytes(b"1234")
        return Located([(specs[0], Weights("", "", (file_of(specs[0]),)))])

    monkeypatch.setattr(_downloads, "locate_models", locate_models)
    monkeypatch.setattr(
        _downloads.models, "download_sizes", lambda specs, **_: [0 if file_of(specs[0]).exists() else 4]
    )
    monkeypatch.setattr(_downloads, "_MOST_BYTES", 0)
    (tmp_path / "own").write_bytes(b"1234")
    downloads = _downloads.Downloads(list(map(Spec, ["own", "a#32", "a#64", "b#32", "b#64"])), download=True)
    while downloads.next(float("inf")):
        pass
    for _ in range(2):
        downloads.trim(["own", "a#32", "b#32", "b#64"])
    assert sorted(path.name for path in tmp_path.iterdir() if path.is_file()) == ["a", "own"]
