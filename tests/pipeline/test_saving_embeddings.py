"""When a ranking's embeddings are saved, and that saving again loses none."""

from pathlib import Path

import pytest
from toys import at_32_pixels, class_folders, modules, networks

from rest_repro import RestError, embed, rank, read_embeddings, read_results


def test_embeddings_are_kept_though_scoring_fails(labelled):
    def broken(features):
        raise ValueError("not today")

    with pytest.raises(RestError, match="not today"):
        rank(labelled, networks(2), metrics=broken, source="none", save_embeddings="saved")
    assert read_embeddings("saved").models == ["net0", "net1"]


@pytest.mark.parametrize("search", [False, True])
@pytest.mark.parametrize(("out", "saved"), [("a", "a/features"), ("a/results", "a")])
def test_either_folder_may_lie_inside_the_other(labelled, out, saved, search):
    options = {"metrics": "ridge", "source": "none", "search": search}
    for _ in range(2):
        rank(labelled, networks(2), out=out, save_embeddings=saved, **options)
    assert set(read_results(out).scores["model"]) == set(read_embeddings(saved)) == {"net0", "net1"}


@pytest.mark.parametrize("seed", range(3))
def test_a_rerun_is_accepted_however_many_samples_replaced_an_undecodable_file(tmp_path, seed):
    images = class_folders(tmp_path / "many", each=20)
    for number, path in enumerate(sorted(images.glob("class0/*"))[:12]):
        path.write_bytes(path.read_bytes()[: 80 + number])  # the header stays sound
    options = {"metrics": "ridge", "source": "none", "samples": 12, "labelled_samples": 12, "seed": seed}
    for _ in range(2):
        ranking = rank(images, networks(1), save_embeddings="saved", **options)
    assert ranking.results.manifest["skipped_images"]


def test_features_at_another_size_and_the_sources_rows_are_not_replaced(labelled, source):
    embed(labelled, networks(1), source=source, samples=20).save("saved")
    larger = {name: entry | {"size": 40} for name, entry in at_32_pixels(modules(1)).items()}
    with pytest.raises(RestError, match="other input settings"):
        embed(labelled, larger, source=source, samples=20).save("saved")
    with pytest.raises(RestError, match=r"16 other images of reference \(sampled with samples=20\)"):
        rank(labelled, networks(1), source=source, samples=4, save_embeddings="saved")


def test_a_second_search_that_ends_early_embeds_no_more_than_the_first_saved(tmp_path, on_batch):
    images, batches = class_folders(tmp_path / "many", each=32), []

    def stop_in_the_second_round(batch):
        batches.append(len(batch))
        if sum(batches) - len(batch) == 3 * 24:
            raise KeyboardInterrupt

    on_batch(stop_in_the_second_round)
    sizes = []
    for _ in range(2):
        batches.clear()
        ranking = rank(
            images, networks(3), metrics="ridge", source="none", search=True, save_embeddings="saved"
        )
        assert "was stopped" in ranking.verdict
        sizes.append(len(read_embeddings("saved").paths))
    assert sizes[0] == sizes[1] < 96


@pytest.mark.parametrize("value", ["", False])
@pytest.mark.parametrize("name", ["out", "save_embeddings", "save_model"])
def test_what_is_no_path_is_refused(labelled, name, value):
    with pytest.raises(RestError, match=f"{name} must be the path of a folder"):
        rank(labelled, networks(2), **{name: value})
    assert not list(Path().iterdir())
