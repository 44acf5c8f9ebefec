from importlib.resources import files

import pandas as pd
import pytest

from rest_repro._errors import InputError
from rest_repro.published import finetune_accuracy, match_ground_truth, read_ground_truth
from rest_repro.results import make_table, write_csv

CLEAN = {("net", "café"): 84.06, ("net", "pets"): 71.5, ("vit", "café"): 93.0, ("vit", "pets"): 88.125}
LONG = "model,target,accuracy\nnet,café,84.06\nnet,pets,71.5\nvit,café,93\nvit,pets,88.125\n"
WIDE = "model,café,pets\nnet,84.06,71.5\nvit,93,88.125\n"
SAME = {
    "long": LONG,
    "wide": WIDE,
    "byte order mark": "\ufeff" + LONG.replace("\n", "\r\n"),
    "utf-16 with tabs": WIDE.replace(",", "\t").encode("utf-16"),
    "windows code page": LONG.encode("cp1252"),
    "semicolons and decimal commas": LONG.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'model,café,pets\nnet,"84,06","71,5"\nvit,93,"88,125"\n',
    "percent signs": "model;café;pets\nnet;84,06\u00a0%;71,5%\nvit;93 %;88,125%\n",
    "units in headings": "Model,café (%),pets [%]\nnet,84.06,71.5\nvit,93,88.125\n",
    "fractions": "model,café,pets\nnet,0.8406,.715\nvit,0.93,8.8125E-01\n",
    "deviations": "model,café,pets\nnet,84.06 ± 0.2,71.5+-1\nvit,93,88.125\n",
    "spreads in brackets": "model,café,pets\nnet,84.06 (0.3),71.5 [70.1; 72.9]\nvit,93(±1)%,88.125 (.2)\n",
    "footnote marks": "model,café,pets\nnet,84.06*,71.5†\nvit,93⁴,88.125^1\n",
    "pasted from a paper": "model,café,pets\nnet,**84.06**,$71.5_{\\pm 1}$\nvit,\\textbf{93},88.125^{2}\n",
    "one name typed two ways": LONG.replace("net,pets", "ＮＥＴ.,pets"),  # noqa: RUF001
    "seeds": LONG.replace("accuracy", "accuracy,seed").replace("71.5", "71,0\nnet,pets,72,1"),
    "title and footnote": "Model,,\nExported,2026,\n,,\n" + WIDE + ",,\nMean of three runs,,\n",
    "a title that names a model": "Model:,all four\n" + LONG,
    "other headings": LONG.replace("model,target,accuracy", "Model Name,DATASET,Top-1 Acc. (%)"),
    "other order, more columns": "run,accuracy,target,model\n1,84.06,café,net\n2,71.5,pets,net\n"
    "3,93,café,vit\n4,88.125,pets,vit\n",
    "labels and remarks": "hub,model,label,café,pets,note\nx,net,Net,84.06,71.5,ok\nx,vit,ViT,93,88.125\n",
    "empty corner": WIDE.removeprefix("model"),
    "targets down": "dataset,net,vit\ncafé,84.06,93\npets,71.5,88.125\n",
    "summary row and column": "model,café,pets,Avg.\nnet,84.06,71.5,77\nvit,93,88.125,90\nTotal,177,159,\n",
    "total of a long table": LONG + "Total,,336.685\n",
    "two exports joined": LONG + LONG,
    "decomposed accent": WIDE.replace("é", "e\u0301"),
    "gaps": WIDE + "new,,n/a\nold,-,#N/A\n",
}
REFUSED = {
    WIDE.replace("71.5", "715"): r"line 2, pets: an accuracy lies in 0\.\.100",
    WIDE.replace("93", "-93"): r"line 3, café: an accuracy lies in 0\.\.100",
    WIDE.replace("93", "#DIV/0!"): "line 3, café: '#DIV/0!' is not a number",
    WIDE.replace("93", "inf"): "line 3, café: 'inf' is not a number",
    WIDE.replace("93", "0.93"): r"line 3: 0\.93 could be a fraction.*Write 93 or 0\.93%",
    WIDE.replace("71.5", "71,5"): "line 2 has more values than the header",
    "model,café,pets\nnet,84,71.5 top-1\nvit,93,88.1 top-1\n": "line 2, pets: '71.5 top-1' is not a number",
    LONG + "NET,pets,72\n": r"is 71\.5 on line 3 and 72 on line 6",
    LONG + "vit,,50\n": "line 6 names no target",
    LONG + ",pets,50\n": "line 6 names no model",
    LONG.replace("accuracy", "loss"): "line 1 has no column named accuracy",
    "model,accuracy,accuracy\nnet,80,81\n": "line 1 has two columns 'accuracy'",
    "net,pets,80\nvit,pets,81\n": "no header names a model column",
    "model,target,accuracy\n": "holds no accuracy",
}
MODELS = {"timm:resnet18.a1_in1k": "ResNet-18", "hf:google/vit": "ViT"}


@pytest.fixture
def read(tmp_path):
    def read(content, targets=()):
        path = tmp_path / "truth.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return as_dict(read_ground_truth(path, targets))

    return read


def as_dict(table):
    return {(row.model, row.target): row.accuracy for row in table.itertuples()}


def match(rows, models=MODELS, targets=("pets",)):
    table, notes = match_ground_truth(
        pd.DataFrame(rows, columns=["model", "target", "accuracy"]), models, targets
    )
    return as_dict(table), " ".join(notes)


@pytest.mark.parametrize("form", SAME)
def test_a_saved_table_reads_like_the_clean_one(read, form):
    assert read(SAME[form]) == CLEAN


@pytest.mark.parametrize("content", REFUSED, ids=REFUSED.values())
def test_a_doubtful_table_is_refused_with_line_and_cause(read, content):
    with pytest.raises(InputError, match=rf"truth\.csv: .*{REFUSED[content]}"):
        read(content)


@pytest.mark.parametrize("content", ["model,pets\nnet,0.9%\nvit,80\n", "model,pets (%)\nnet,0.9\nvit,80\n"])
def test_a_failed_run_may_be_below_one_percent(read, content):
    assert read(content) == {("net", "pets"): 0.9, ("vit", "pets"): 80}


def test_a_heading_in_percent_holds_even_if_no_value_is_above_one(read):
    assert read("model,accuracy (%)\nnet,0.9\nvit,0.4\n") == {("net", ""): 0.9, ("vit", ""): 0.4}


def test_the_runs_targets_tell_a_wide_table_from_a_long_one(read, caplog):
    table = "model,birds,seed,accuracy\nnet,80,60,70\n"
    assert read(table, ["birds", "seed"]) == {("net", "birds"): 80, ("net", "seed"): 60}
    assert read("model,epochs,accuracy\nnet,300,70\n", ["birds"]) == {("net", ""): 70}
    assert "its column 'accuracy', and not epochs" in caplog.text
    with pytest.raises(InputError, match="line 2, birds: 'good' is not a number"):
        read("model,birds,cars\nnet,good,60\n", ["birds", "cars"])


def test_a_workbook_reads_like_the_clean_table(tmp_path):
    pytest.importorskip("openpyxl")
    pd.Series(CLEAN).unstack().rename_axis("model").to_excel(tmp_path / "truth.xlsx")
    assert as_dict(read_ground_truth(tmp_path / "truth.xlsx")) == CLEAN


def test_a_result_folders_own_file_reads_back(tmp_path):
    truth = {("=1+1", "@home"): 0.75, ("b", "@home"): 100 / 3}
    rows = [
        {"hub": hub, "model": model, "target": target, "accuracy": accuracy}
        for hub in ("cnn", "cnn_released")
        for (model, target), accuracy in truth.items()
    ]
    write_csv(make_table("ground_truth", rows), tmp_path / "ground_truth.csv")
    assert as_dict(read_ground_truth(tmp_path / "ground_truth.csv")) == truth


def test_the_shipped_table_is_a_valid_wide_file():
    shipped = read_ground_truth(files("rest_repro.published") / "finetune_accuracy.csv")
    assert len(shipped) == 33 * 11
    assert as_dict(shipped) == as_dict(finetune_accuracy())


@pytest.mark.parametrize("name", ["timm:resnet18.a1_in1k", "RESNET18.A1_IN1K", "resnet-18"])
def test_a_model_matches_by_name_or_label_in_any_case(name):
    assert match([(name, "Pets", 80)])[0] == {("timm:resnet18.a1_in1k", "pets"): 80}


@pytest.mark.parametrize("name", ["resnet18", "torchvision:resnet18.a1_in1k"])
def test_other_weights_of_one_architecture_do_not_match(name):
    matched, notes = match(
        [(name, "pets", 80), ("vit", "pets", 90), ("vit", "cars", 70)], targets=["pets", "dtd"]
    )
    assert matched == {("hf:google/vit", "pets"): 90}
    for listed in (f"run: {name}.", "run: cars.", "truth: timm:resnet18.a1_in1k.", "truth: dtd."):
        assert listed in notes


def test_targets_match_as_papers_head_them():
    matched, _ = match(
        [("vit", "CIFAR-100", 80), ("vit", "SUN", 60)], targets=["cifar10", "cifar100", "sun397"]
    )
    assert matched == {("hf:google/vit", "cifar100"): 80, ("hf:google/vit", "sun397"): 60}


def test_a_name_that_fits_two_models_is_given_to_neither():
    matched, notes = match([("net", "pets", 80), ("hf:net", "pets", 70)], {"timm:net": "A", "hf:net": "B"})
    assert matched == {("hf:net", "pets"): 70}
    assert "'net' could be timm:net, hf:net" in notes


def test_two_names_for_one_model_must_agree():
    assert len(match([("vit", "pets", 80), ("google/vit", "pets", 80)])[0]) == 1
    with pytest.raises(InputError, match=r"hf:google/vit on pets twice: 80 as 'vit'.*81 as 'google/vit'"):
        match([("vit", "pets", 80), ("google/vit", "pets", 81)])


def test_a_table_without_targets_serves_a_single_target_only(read):
    rows = [(*names, accuracy) for names, accuracy in read("model,accuracy\nvit,80\n").items()]
    assert match(rows)[0] == {("hf:google/vit", "pets"): 80}
    assert match(rows, targets=["pets", "dtd"])[0] == {}


def test_a_missing_cell_is_named():
    rows = [("vit", "pets", 80), ("vit", "dtd", 70), ("resnet-18", "pets", 60)]
    assert match(rows, targets=["pets", "dtd"])[1].endswith("no accuracy for timm:resnet18.a1_in1k on dtd.")
