import pandas as pd
import pytest

from rest_repro._errors import InputError
from rest_repro.published import read_scores

CLEAN = {
    ("net", "birds", "mine"): 0.25,
    ("net", "cars", "mine"): -1234.5,
    ("vit", "birds", "mine"): 3e-7,
    ("vit", "cars", "mine"): 12.0,
}
TABLE = "model,target,mine\nnet,birds,0.25\nnet,cars,-1234.5\nvit,birds,3e-7\nvit,cars,12\n"
SAME = {
    "a column for each metric": TABLE,
    "long": TABLE.replace(",mine", ",score,metric").replace("5\n", "5,mine\n").replace("7\n", "7,mine\n")[:-1]
    + ",mine\n",
    "targets across, named after the file": "model,birds,cars\nnet,0.25,-1234.5\nvit,3e-7,12\n",
    "targets across, with a metric": "method,model,birds,cars\nmine,net,0.25,-1234.5\nmine,vit,3e-7,12\n",
    "models across": "dataset,net,vit\nbirds,0.25,3e-7\ncars,-1234.5,12\n",
    "semicolons and grouped digits": TABLE.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "a true minus and a spread": TABLE.replace("-1234.5", "\N{MINUS SIGN}1234.5 (2.1)"),
    "an index and a deviation": pd.Series(CLEAN)
    .unstack()
    .rename_axis(["model", "target"])
    .reset_index()
    .assign(mine_std=0.1)
    .to_csv(),
    "gaps": TABLE + "new,birds,\nnew,cars,-inf\n",
}
REFUSED = {
    "target,accuracy,mine\nbirds,81.2,0.4\ncars,70,0.5\n": "no column named model",
    TABLE.replace("12\n", "#NUM!\n"): "line 5, cars, mine: '#NUM!' is not a number",
    TABLE + "net,birds,0.3\n": "mine of net on birds is 0.25 on line 2 and 0.3 on line 6",
    'model,target,mine\nnet,birds,"1,234"\nvit,birds,900\n': "1,234 could be 1234 or 1.234",
    "model,target,accuracy\nnet,birds,80\n": "holds no score",
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "mine.csv").write_text(content, "utf-8")
        return read_scores(tmp_path / "mine.csv", ["birds", "cars"])

    return read


@pytest.mark.parametrize("form", SAME)
def test_a_saved_table_reads_like_the_clean_one(read, form):
    assert read(SAME[form]).scores.set_index(["model", "target", "metric"])["score"].to_dict() == CLEAN


@pytest.mark.parametrize("content", REFUSED, ids=REFUSED.values())
def test_a_doubtful_table_is_refused_with_the_cause(read, content):
    with pytest.raises(InputError, match=rf"mine\.csv: .*{REFUSED[content]}"):
        read(content)


def test_accuracies_and_sizes_are_not_scores(read):
    table = read("model,target,Top-1 (%),params,knn_acc\nnet,birds,81.2,11.7M,0.7\nvit,birds,90,86M,0.8\n")
    assert list(table.scores["metric"].unique()) == ["knn_acc"]
    assert list(table.accuracies["accuracy"]) == [81.2, 90]
    assert table.facts == {"parameters": {"net": 11_700_000, "vit": 86_000_000}}
