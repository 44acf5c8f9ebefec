"""The options that correct a reading, under Hydra's `target`."""

import pytest
from made_images import class_names, make_files, write

from rest_repro import rank, read_results

pytestmark = pytest.mark.usefixtures("shared_cache")


@pytest.fixture
def read(hydra_main, toy_hub):
    def run(*overrides):
        hydra_main(*toy_hub, "target=folder", "source=none", "samples=4", "out=out", *overrides)
        (description,) = read_results("out").manifest["data"].values()
        return description

    return run


def test_every_option_reaches_the_reader(read, tmp_path):
    rows = [
        f"old/{i}.png,new/{i}.png,x,{i % 2},{i % 3 % 2},{i // 2},{'A' if i < 12 else 'B'}" for i in range(14)
    ]
    make_files(tmp_path, [f"new/{i}.png" for i in range(14)])
    path = write(tmp_path / "t.csv", "\n".join(["path,Second shot,label,rust,scab,plot,split", *rows]))
    options = ["path_column=Second shot", "label_column=[rust,scab]", "group_column=plot", "split=A"]
    options += ["exclude=[1?.png]", "task=multilabel", f"path={path}"]
    found = read(*(f"target.{option}" for option in options))
    assert (found["images"], found["sizes"], found["groups"]) == (10, {"rust": 5, "scab": 3}, 5)


def test_a_hugging_face_data_set(read, tmp_path, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("datasets").config, "HF_DATASETS_CACHE", tmp_path / "cache")
    make_files(tmp_path / "pets", class_names({"cat": 4, "dog": 4}, "train/"))
    assert read(f"target.path=hf:{tmp_path}/pets")["sizes"] == {"cat": 4, "dog": 4}


def test_a_pattern_gives_the_groups_and_a_number_names_the_test_split(read, tmp_path):
    sizes = {f"{fold}/{kind}/p{fold}{patient}": 2 for fold in "12" for kind in "ab" for patient in range(3)}
    path = make_files(tmp_path / "scans", class_names(sizes))
    found = read(f"target.path={path}", "target.test_split=2", r"target.group_pattern='/(p\d+)/'")
    assert (found["split"], found["images"], found["test_images"], found["groups"]) == ("1", 12, 12, 3)
    assert read(f"target.path={path}", "target.split=1", "target.test_split=none")["test_images"] is None


def test_saved_embeddings_cannot_be_read_another_way(hydra_main, toy_hub, tmp_path):
    path = make_files(tmp_path / "pets", class_names({"cat": 4, "dog": 4, "old": 1}))
    target = ["target=folder", f"target.path={path}", "target.exclude=old", "target.test_split=none"]
    hydra_main(*toy_hub, *target, "source=none", "samples=4", "metrics=none", "save_embeddings=saved")
    scoring = ["embeddings=saved", "metrics.names=[logme]", "resamples=0", "out=out"]
    for key, record in {
        "group_pattern=cat": "no target.group_pattern",
        "label_column=[1]": "no target.label_column",
        "test_split=val": "target.test_split=none",
        "split=all": "target.split=train",
    }.items():
        with pytest.raises(SystemExit, match=f"records {record}.*save them again"):
            hydra_main(*scoring, *target[:2], f"target.{key}")
    hydra_main(*scoring, *target[:2], "target.exclude=[old]")
    assert len(read_results("out").scores) == 3


def test_a_source_is_read_whatever_its_table_holds(hydra_main, toy_hub, toy_models, labelled, flat):
    rows = (f"{number}.png,{number % 2},{number // 6}" for number in range(12))
    (flat / "metadata.csv").write_text("\n".join(["file_name,indoors,flash", *rows]))
    assert rank(labelled, toy_models, source=flat, metrics="rest").recommended
    paths = f"target.path={labelled}", f"source.path={flat}"
    hydra_main(*toy_hub, "target=folder", "source=folder", *paths, "metrics.names=[rest]", "out=out")
    assert len(read_results("out").scores) == len(toy_models)
