"""Toy images through each stage by a direct call: what goes in, and what comes out."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from toys import TOY_NAMES, clear_cache

from rest_repro import metrics, rank
from rest_repro._records import Settings
from rest_repro.features import Execution, FeaturesMissingError, embed, locate_models, resample, sample
from rest_repro.inputs import Sampler, read_images
from rest_repro.models import parse_models
from rest_repro.scoring import judge, roles_of, score

SETTINGS = Settings(source="reference", samples=8)
METRICS = metrics.resolve_metrics(["ridge", "rest", "logme"])
ROLES = roles_of(METRICS, SETTINGS)


@pytest.fixture
def samples(labelled, source):
    return sample(Sampler(read_images(labelled)), Sampler(read_images(source)), SETTINGS, ROLES)


@pytest.fixture
def located(toy_models):
    return locate_models(parse_models(toy_models), download=False)


@pytest.fixture
def embeddings(samples, located):
    return embed(samples, located, Execution())


def names(samples, role):
    return [image.name for image in samples.images_of(role)]


def test_read_lists_the_images_with_their_labels(labelled):
    images = read_images(labelled)
    assert list(images.names) == [f"class{label}/{index}.png" for label in range(3) for index in range(8)]
    assert images.annotations.task == "classification"
    assert list(images.annotations.class_names) == ["class0", "class1", "class2"]
    assert list(images.annotations.classes) == [0] * 8 + [1] * 8 + [2] * 8


def test_sample_gives_seeded_rows_for_each_role(samples, labelled, source):
    assert {role: len(set(rows)) for role, rows in samples.rows.items()} == {
        "target": 8,
        "source": 8,
        "data": 24,
    }
    assert [f"class{label}" for label in samples.labels] == [name[:6] for name in names(samples, "data")]
    samplers = Sampler(read_images(labelled)), Sampler(read_images(source))
    same, other = (sample(*samplers, replace(SETTINGS, seed=seed), ROLES) for seed in (SETTINGS.seed, 1))
    for role in ("target", "source"):
        assert names(same, role) == names(samples, role) != names(other, role)


def test_embed_gives_each_model_one_row_for_each_sampled_image(samples, located, forwarded):
    embeddings = embed(samples, located, Execution())
    assert not embeddings.failures
    assert embeddings.models == TOY_NAMES
    assert embeddings.samples.rows == samples.rows
    assert sum(forwarded) == 3 * (24 + 8)
    for model in embeddings.entries:
        features = model.load()
        assert features.penultimate.shape == (24 + 8, model.layers()["classifier"].shape[1])
        assert features.logits.shape == (24 + 8, 10)


def test_resample_takes_the_rows_that_sampling_the_images_would(embeddings, labelled, source):
    fewer = replace(SETTINGS, samples=4, labelled_samples=9)
    found = resample(embeddings, fewer, ROLES).samples
    expected = sample(Sampler(read_images(labelled)), Sampler(read_images(source)), fewer, ROLES)
    for role, size in (("target", 4), ("source", 4), ("data", 9)):
        assert names(found, role) == names(expected, role)
        assert len(found.rows[role]) == size


def test_score_and_judge_give_what_rank_gives(embeddings, labelled, source, toy_models, tmp_path):
    scores = score(embeddings, METRICS, tmp_path / "another cache", resamples=3)
    assert (list(scores.by_metric), scores.refusals) == (["ridge", "rest", "logme"], {})
    rows, labels = embeddings.samples.feature_rows("data"), embeddings.samples.labels
    plain = [metrics.logme(model.load().penultimate[rows], labels) for model in embeddings.entries]
    assert list(scores.by_metric["logme"].values) == pytest.approx(plain)

    ranking = rank(
        labelled, toy_models, source=source, samples=8, metrics=list(scores.by_metric), resamples=3
    )
    table = ranking.to_dataframe().set_index("model")
    for name, found in scores.by_metric.items():
        assert dict(zip(found.models, found.values, strict=True)) == pytest.approx(table[name].to_dict())
    assert scores.by_metric["ridge"].resampled.shape == (3, 3)
    verdict = judge(scores)
    assert (verdict.ranking.metric.name, verdict.order) == ("ridge", list(table.index))
    assert (verdict.winner, verdict.recommended) == (ranking.winner, ranking.recommended)
    assert verdict.shortlist == ranking.to_dict()["shortlist"]


def facts_of(samples):
    sets = {side: (list(one.names), one.annotations, one.notes) for side, one in samples.sets.items()}
    return samples.settings, sets, samples.rows, samples.unavailable, samples.thumbnails, samples.previews


def contents_of(embeddings):
    models = [(model.name, model.card, model.load(), model.layers()) for model in embeddings.entries]
    return facts_of(embeddings.samples), models, embeddings.failures


def test_no_stage_changes_its_inputs(labelled, source, located, private_cache):
    def checked(stage, inputs):
        before = pickle.dumps(inputs())
        output = stage()
        assert pickle.dumps(inputs()) == before
        return output

    images, settings, execution = read_images(labelled), replace(SETTINGS), Execution()
    samples = checked(
        lambda: sample(Sampler(images), Sampler(read_images(source)), settings, ROLES),
        lambda: (list(images.names), images.annotations, images.notes, settings, sorted(ROLES)),
    )
    embedded = checked(
        lambda: embed(samples, located, execution), lambda: (facts_of(samples), located, execution)
    )
    # In memory, so that a write to an array would last.
    embeddings = replace(embedded, entries=[model.in_memory() for model in embedded.entries])
    checked(
        lambda: resample(embeddings, replace(SETTINGS, samples=4), ROLES), lambda: contents_of(embeddings)
    )
    scores = checked(
        lambda: score(embeddings, METRICS, private_cache, resamples=3), lambda: contents_of(embeddings)
    )
    checked(
        lambda: judge(scores),
        lambda: (
            [(one.models, one.values, one.resampled, one.notes) for one in scores.by_metric.values()],
            (
                scores.refusals,
                scores.notes,
                scores.estimates.comparison,
                scores.estimates.curve,
                contents_of(scores.embeddings),
            ),
        ),
    )


def test_embeddings_never_run_a_network_and_embedding_again_restores_them(
    embeddings, samples, located, forwarded, private_cache
):
    before = [model.load().penultimate for model in embeddings.entries]
    clear_cache()
    forwarded.clear()
    for model in embeddings.entries:
        with pytest.raises(FeaturesMissingError, match="left the cache"):
            model.load()
    with pytest.raises(FeaturesMissingError):
        score(embeddings, METRICS, private_cache)
    assert not forwarded
    embed(samples, located, Execution())
    assert sum(forwarded) == 3 * (24 + 8)
    for model, features in zip(embeddings.entries, before, strict=True):
        np.testing.assert_allclose(model.load().penultimate, features, rtol=1e-5, atol=1e-6)
