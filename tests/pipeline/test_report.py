"""What `report.html` and the notebook's fragment show."""

import base64
import html.parser
import io
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import confusion_matrix
from toys import class_folders, networks, small_network

from rest_repro import Embeddings, rank, read_results
from rest_repro.report import publish
from rest_repro.results import Candidate, Confusion, Example, Gap, LabelFigures, Mistakes, Trained

pytestmark = pytest.mark.usefixtures("shared_cache")

QUICK = {"metrics": "ridge", "source": "none", "resamples": 0}
MARKUP = '"><script>x</script><b onclick=y>&amp;'


class Page(html.parser.HTMLParser):
    """The text of a page, and the text and table rows inside the elements of each class."""

    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.attributes = source, set(), []
        self._open, self._text, self.rows = [], {}, {}
        self.feed(source)
        assert not self._open

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        if tag not in ("meta", "img", "br"):
            self._open.append((tag, (dict(attributes).get("class") or "").split()))
        for name in self._classes():
            if tag == "tr":
                self.rows.setdefault(name, []).append([])
            elif tag in ("td", "th"):
                self.rows.setdefault(name, [[]])[-1].append("")

    def handle_endtag(self, tag):
        assert self._open.pop()[0] == tag

    def handle_data(self, data):
        tags = {tag for tag, _ in self._open}
        if "style" in tags:
            return
        for name in {*self._classes(), "all", *(() if "details" in tags else ["visible"]), *tags & {"pre"}}:
            self._text[name] = self._text.get(name, "") + data + "\n" * (name == "pre")
        if tags & {"td", "th"}:
            for name in self._classes() & self.rows.keys():
                self.rows[name][-1][-1] += data

    def _classes(self):
        return {name for _, names in self._open for name in names}

    def text(self, name="all"):
        return " ".join(self._text.get(name, "").split())

    @property
    def commands(self):
        return self._text.get("pre", "").splitlines()


def page_of(results, **changes):
    publish(results.with_record(**changes), Path("drawn"))
    return Page(Path("drawn/report.html").read_text(encoding="utf-8"))


def of_arrays(labels, features):
    return rank(Embeddings.from_arrays({"a": features}, labels))


def blobs(classes, count, separation=1.0):
    generator = np.random.default_rng(0)
    labels = np.arange(count) % classes
    centres = separation * generator.normal(size=(classes, 12))
    return [f"c{one:03}" for one in labels], centres[labels] + generator.normal(size=(count, 12))


@pytest.fixture
def split(tmp_path):
    class_folders(tmp_path / "set" / "train", each=12)
    class_folders(tmp_path / "set" / "test", each=5, seed=1)
    return tmp_path / "set"


@pytest.fixture
def tested(split, source):
    return rank(split, networks(), source=source, resamples=0)


def test_it_opens_with_the_model_and_its_test_figure_and_says_them_once(tested):
    page, test = page_of(tested.results), tested.results.record.verdict.test
    opening = page.text("opening")
    assert opening.startswith(f"Recommended model: {tested.recommended} Test accuracy: {test.value:.1f}%")
    assert f"95% interval {test.low:.1f}% to {test.high:.1f}%; chance level 33.3%" in opening
    assert "fitted to 36 images. Measured on the 15 test images" in opening
    assert page.text().count("find out before you ship it") == 1
    assert page.text().count("chance level") == page.text().count("no part in the choice") == 1
    assert page.commands == ["--save-model model", "rest-predict model IMAGES --out predictions.csv"]
    headings = ["Recommended model", "The ranking", "The mistakes", "What was read", "Details:"]
    assert sorted(headings, key=page.text().index) == headings
    assert "often does better" not in page.text()


def test_other_scores_are_in_the_closed_section_and_asides_nowhere(labelled, source):
    headless = {"model": small_network(5), "classifier_layer": "none"}
    tested = rank(labelled, networks(2) | {"headless": headless}, source=source, resamples=0)
    page, verdict = page_of(tested.results), tested.results.record.verdict
    for text in ("ReST", "LogME", "four components", "Layers used", "Images used"):
        assert text in page.text("appendix")
        assert text not in page.text("visible")
    assert ("open", None) not in page.attributes
    assert verdict.asides
    for text in (page.text(), Page(tested._repr_html_()).text()):
        assert not any(note in text for note in verdict.asides)


def test_a_missing_model_is_said_openly_and_a_missing_metric_in_the_closed_section(tested):
    gaps = [Gap("custom", "set", "LEEP", "no head"), Gap("custom", "set", "model x", "no file", "x")]
    page = page_of(tested.results, not_measured=gaps)
    assert "Not measured: model x: no file" in page.text("visible")
    assert "Not measured: LEEP: no head" in page.text("appendix")
    assert "LEEP" not in page.text("visible")


def test_without_mistakes_the_weakest_classes_are_shown(tested):
    manifest = {key: value for key, value in tested.results.manifest.items() if key != "mistakes"}
    page = page_of(replace(tested.results, manifest=manifest))
    weakest = tested.results.record.verdict.estimates[tested.recommended].weakest
    assert "The weakest classes" in page.text("visible")
    assert {row[0] for row in page.rows["figures"][1:]} == set(weakest)


def test_a_warning_in_the_verdict_is_shown(tested):
    verdict = tested.results.record.verdict
    page = page_of(tested.results, verdict=replace(verdict, sentences=["Beware.", *verdict.sentences]))
    assert "Beware." in page.text("visible")


def test_copies_that_the_test_figure_leaves_out_are_said_beside_it(split):
    shutil.copy(split / "train/class1/0.png", split / "test/class1/copy.png")
    page = page_of(rank(split, networks(), **QUICK).results)
    assert "That leaves out 1 test image" in page.text("opening")
    assert page.text().count("That leaves out") == 1


def test_without_a_test_split_the_figure_is_called_an_estimate(labelled):
    ranking = rank(labelled, networks(), **QUICK)
    opening = page_of(ranking.results).text("opening")
    estimate = ranking.results.record.verdict.estimates[ranking.recommended]
    assert f"Cross-validated accuracy: {estimate.value:.1f}%" in opening
    assert "from 24 labelled images. No test split has checked it." in opening


def test_a_saved_model_is_run_from_its_folder(split, toy_models):
    ranking = rank(split, toy_models[:2], save_model="my model", **QUICK)
    (command,) = page_of(ranking.results).commands
    assert shlex.split(command)[:3] == ["rest-predict", "my model", "IMAGES"]
    assert Page(ranking._repr_html_()).commands == ["rest_repro.load_model('my model').predict(images)"]


def test_a_failure_to_save_is_in_the_opening(tested):
    page = page_of(tested.results, trained=Trained("accuracy", problem="It cannot be saved."))
    assert "It cannot be saved." in page.text("opening")
    assert not page.commands


def test_the_fine_tuned_model_is_described_though_it_is_not_first(tested):
    verdict = tested.results.record.verdict
    last = list(verdict.estimates)[-1]
    test = replace(verdict.test, model=last, finetuned=True, value=91.25)
    trained = Trained("accuracy", [Candidate(last, False, 80, 80), Candidate(last, True, 90, 91.25, True)])
    page = page_of(tested.results, verdict=replace(verdict, recommended=last, test=test), trained=trained)
    assert page.text("opening").startswith(f"Recommended model, fine-tuned: {last} Test accuracy: 91.2%")
    assert "Fine-tuned on 36 images" in page.text("opening")
    assert page.rows["recommended"][0][1] == last
    page = page_of(tested.results, verdict=replace(verdict, recommended=last, test=None), trained=trained)
    assert "An estimate for a linear head, before fine-tuning" in page.text("opening")


def test_a_hydra_run_is_sent_to_rest_rank_to_save(hydra_main, toy_hub, labelled):
    hydra_main(*toy_hub, "target=folder", f"target.path={labelled}", "source=none", "out=out")
    page = Page(Path("out/report.html").read_text(encoding="utf-8"))
    assert [command.split()[0] for command in page.commands] == ["rest-rank", "rest-predict"]


def test_without_labels_the_next_step_is_to_label(flat):
    page = page_of(rank(flat, networks(), source="none").results)
    assert page.text("opening").startswith("First model to try")
    assert "Label some of the images" in page.text("opening")
    assert page.rows["ranking"][0][2:4] == ["Triangles + prior", "ReST"]
    assert not page.commands
    assert "The mistakes" not in page.text()


def test_at_chance_it_opens_with_why_nothing_is_recommended():
    page = page_of(of_arrays(*blobs(3, 60, separation=0)).results)
    assert page.text("opening").startswith("No model is recommended No winner: no model's accuracy")
    assert not page.commands


def test_a_folder_of_the_first_format_is_drawn_with_all_its_sentences():
    results = read_results(Path(__file__).parents[1] / "formats/v1/ranking")
    text = page_of(results).text("visible")
    assert all(sentence in text for sentence in results.record.verdict.sentences)
    assert "Against your ground truth" in text
    assert "The mistakes" not in text


def test_each_licence_is_named_and_a_non_commercial_one_is_marked(tested):
    ((hub, cards),) = tested.results.record.models.items()
    licences = dict(zip(tested.to_dataframe()["model"], ["cc-by-nc-4.0", "mit", None], strict=True))
    cards = {name: replace(card, licence=licences[name]) for name, card in cards.items()}
    page = page_of(tested.results, models={hub: cards})
    shown = [row[-1] for row in page.rows["ranking"][:4]]
    assert shown == ["Licence", "cc-by-nc-4.0 non-commercial", "mit", "unknown"]
    assert "Licence: cc-by-nc-4.0 non-commercial" in page.text("opening")


def test_the_confusion_matrix_is_that_of_the_predictions():
    ranking = of_arrays(*blobs(4, 120, separation=0.6))
    page, table = page_of(ranking.results), ranking.predictions
    header, *rows = page.rows["matrix"]
    assert header[1:] == [row[0] for row in rows] == sorted(set(table["label"]))
    expected = confusion_matrix(table["label"], table["predicted"])
    assert [[int(cell or 0) for cell in row[1:]] for row in rows] == expected.tolist()
    assert f"{120 - expected.trace()} of 120 training images wrong" in page.text()
    precision, recall = (expected[0, 0] / expected.sum(axis)[0] for axis in (0, 1))
    assert ["c000", "30", f"{precision:.0%}", f"{recall:.0%}"] in page.rows["figures"]
    assert "from 120 labelled images" in page.text("opening")
    assert not page.commands  # arrays have no model to save


def test_of_many_classes_the_matrix_shows_the_largest_confusion_and_loses_no_image():
    ranking = of_arrays(*blobs(40, 800))
    wrong = ranking.predictions.query("label != predicted").value_counts(["label", "predicted"])
    header, *rows = page_of(ranking.results).rows["matrix"]
    counts = [[int(cell or 0) for cell in row[1:]] for row in rows]
    assert (len(rows), header[-1]) in {(13, "any other"), (14, "any other")}
    assert counts[0][1] == wrong.max() == wrong[header[1], header[2]]
    assert {sum(row) for row in counts} == {20}


def test_multi_label_has_each_labels_figures_and_no_matrix():
    _, features = blobs(1, 150)
    flags = features[:, :3] + np.random.default_rng(1).normal(size=(150, 3)) / 2 > features[:, :3].mean(0)
    page = page_of(of_arrays(flags.astype(int), features).results)
    assert page.rows["figures"][0] == ["Label", "Images", "Precision", "Recall"]
    assert sorted(int(row[1]) for row in page.rows["figures"][1:]) == sorted(flags.sum(axis=0))
    assert "at least one label wrong" in page.text()
    assert "matrix" not in page.rows


def test_regression_has_its_error_in_the_labels_units():
    _, features = blobs(1, 150)
    ranking = of_arrays(100 * features[:, 0] + 30 * np.random.default_rng(1).normal(size=150), features)
    errors = (ranking.predictions["label"] - ranking.predictions["predicted"]).abs()
    page = page_of(ranking.results)
    assert f"mean absolute error on 150 training images is {errors.mean():.3g}," in page.text()
    assert page.text().count("mean absolute error") == 1
    assert page.text("pictures").startswith(f"Label {ranking.predictions['label'][errors.idxmax()]:.4g} ")
    assert "Confidence" not in page.text()


def made_up_mistakes(names, picture):
    example = Example(f"{names[0]}/0.png", "test", names[0], names[1], 0.875, picture)
    pairs = zip(names, [*names[1:], names[0]], strict=True)
    return Mistakes(
        "net0",
        "test",
        20 * len(names),
        5 * len(names),
        [LabelFigures(name, 20, 75, 75) for name in names],
        [*(Confusion(name, name, 15) for name in names), *(Confusion(*pair, 5) for pair in pairs)],
        examples=[example] * 24,
        conflicts=[[example] * 4] * 8,
        conflict_count=500,
    )


def test_it_stays_small_with_1000_classes_and_20000_images(tested):
    def noise(side):  # at a photograph's level of detail
        pixels = np.random.default_rng(0).integers(256, size=(side // 4, side // 4, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((side, side)).save(jpeg := io.BytesIO(), "JPEG")
        return base64.b64encode(jpeg.getvalue()).decode()

    names = [f"a class with a long name {number}" for number in range(1000)]
    paths = [f"train/{name}/image_{number}.jpg" for name in names for number in range(20)]
    page = page_of(
        tested.results,
        mistakes=made_up_mistakes(names, noise(112)),
        images={"data": paths, "target": paths[:2000]},
        skipped_images={"set": dict.fromkeys(paths[:5000], "not an image")},
        previews={name: [noise(72)] * 6 for name in names[:12]},
    )
    assert len(page.source.encode()) < 500_000
    for text in ("The 12 worst of 1,000 classes", "within 500 sets", "Skipped: 5,000 files"):
        assert text in page.text("visible")
    assert "And 19,900 more. manifest.json names them all." in page.text()


def test_markup_stays_text(split):
    ranking = rank(split, dict(zip([MARKUP, "b"], networks(2).values(), strict=True)), **QUICK)
    record = ranking.results.record
    ((hub, cards),) = record.models.items()
    page = page_of(
        ranking.results,
        verdict=replace(record.verdict, recommended=MARKUP),
        mistakes=made_up_mistakes([f"{MARKUP}1", f"{MARKUP}2"], picture=MARKUP),
        models={hub: {name: replace(card, licence=MARKUP) for name, card in cards.items()}},
        trained=Trained("accuracy", saved=MARKUP, folder=MARKUP),
    )
    for part in ("opening", "pre", "ranking", "matrix", "figures", "pictures", "conflicts"):
        assert MARKUP in page.text(part)
    for one in (page, Page(ranking._repr_html_())):
        assert not one.tags & {"script", "link", "a"}
        assert "onclick" not in dict(one.attributes)
    assert all(value.startswith("data:image/jpeg") for name, value in page.attributes if name == "src")


def test_the_notebook_shows_the_same_answer_and_table(tested):
    page, fragment = page_of(tested.results), Page(tested._repr_html_())
    assert fragment.text("facts") == page.text("facts")
    assert fragment.rows["ranking"] == page.rows["ranking"][:4]
    assert fragment.commands[0] == "save_model='model'"
