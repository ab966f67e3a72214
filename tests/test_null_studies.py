"""Random labels must find nothing, and a real effect must be found. utils/benchmarks/null_studies.py runs more."""

from dataclasses import replace

import numpy as np
import pytest
from in_memory import trial_of
from null_studies import (
    DESIGNS,
    EFFECTS,
    ONE_SIDED,
    PAIRS,
    Voices,
    effect_study,
    gathered,
    null_outcome,
    null_study,
    paired_study,
)
from studies import study_of

from pyparaling import load_model
from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.scoring.plan import make_plan
from pyparaling.settings.scoring import ScoreSettings

MARGINS = {"uar": 2.5, "auc": 0.05, "ccc": 0.1, "spearman": 0.1, "pearson": 0.1, "change": 0.2}


def assert_at_chance(outcomes):
    for name, values in gathered(outcomes).items():
        leads, above, below = values.mean(axis=0).T  # of the clips, and of the verdict
        if name in ONE_SIDED:
            assert (leads <= MARGINS["uar"]).all() and max(above) <= 0.05, name
        else:
            assert (abs(leads) <= MARGINS[name]).all() and max(*above, *below) <= 0.05, name


@pytest.fixture(scope="module")
def voices(real_data, emodb):
    """Forty speakers: 25 readers, and ten actors, of whom five count once for each half of the sentences."""
    clips = [Clip(path.stem, Audio(str(path)), path.name[: 3 if path.name < "12" else 2]) for path in emodb]
    for path in sorted(real_data.glob("LibriSpeech/*/*/*/*.flac")):
        starts = [start for start in (0, 2, 4, 6) if path.stat().st_size > 25_000 * (start + 2)]
        clips += [Clip(f"{path.stem}-{s}", Audio(str(path), s, s + 1.5), path.parts[-3]) for s in starts]
    found = Voices.of(clips, 16)
    assert len(found.speakers) == 40
    return found


@pytest.mark.slow
def test_random_labels_of_real_voices_find_nothing_and_planted_effects_are_reported_as_they_are(voices):
    """One test, because each process that runs a part of it would embed the voices again."""
    everything = []
    for number, (name, design) in enumerate(DESIGNS.items()):
        studies = 8 if design.classes else 20
        outcomes = [null_study(voices, design, [number, seed]) for seed in range(studies)]
        leads = gathered(outcomes)["uar" if design.classes else "spearman"][:, 1, 0]
        assert abs(leads.mean()) <= 4 * leads.std(ddof=1) / np.sqrt(studies), name  # p = 0.005 for each design
        everything += outcomes
    assert len(everything) >= 200
    assert_at_chance(everything)

    narrow = replace(voices, vectors=voices.vectors[:, ::8])  # for speed
    planted = [design for design in EFFECTS.values() if not design.real and np.sum(design.speakers) <= 20]
    studies = [effect_study(narrow, design, [n, seed]) for n, design in enumerate(planted) for seed in range(20)]
    for name, values in gathered(studies).items():
        reported, true, covered = values.mean(axis=0).T
        assert (covered >= 0.9).all(), name
        if name == "uar":
            assert (abs(reported - true) <= 3).all() and (reported > 55).all()

    # Each of the two systems needs voices of its own.
    halved = [replace(design, speakers=min(design.speakers, 18)) for design in PAIRS.values()]
    pairs = [paired_study(narrow, design, [n, seed]) for n, design in enumerate(halved) for seed in range(10)]
    by_p_value, by_interval = gathered(pairs)["paired"].T
    assert by_p_value.mean() <= 0.07 and (by_p_value == by_interval).all()


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_synthetic_noise_has_an_auc_near_a_half(loss, monkeypatch):
    monkeypatch.setattr("pyparaling.scoring.systems.loss_for", lambda clips, columns: loss)
    outcomes, settings = [], ScoreSettings(positive="1")
    for seed in range(60):
        random, who = np.random.default_rng(seed), np.repeat(np.arange(12), 3)
        study = study_of(random.normal(size=(36, 40)), labels=who % 2, who=who, measurements=None)
        outcomes.append(null_outcome(replace(study, settings=settings)))
    assert_at_chance(outcomes)


def plan_for(sizes, **settings):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    dataset = study_of(np.zeros((len(labels), 1)), labels=labels, who=np.arange(len(labels))).dataset
    return labels, make_plan(dataset, ScoreSettings(**settings)).folds


@pytest.mark.parametrize("sizes", [(6, 6), (3, 3, 3), (20, 20), (10, 30, 20)])
def test_with_equal_shares_the_training_speakers_say_nothing_of_the_test_labels(sizes):
    labels, folds = plan_for(sizes)
    assert len({tuple(np.bincount(labels[fold.outer.train])) for fold in folds}) == 1


@pytest.mark.parametrize("sizes", [(6, 6), (3, 8), (2, 3, 4), (13, 14), (3, 11, 25)])
def test_every_speaker_who_is_not_tested_trains(sizes):
    labels, folds = plan_for(sizes)
    assert all(sorted(np.concatenate(fold.outer)) == list(range(len(labels))) for fold in folds)
    assert sorted(np.concatenate([fold.outer.test for fold in folds])) == list(range(len(labels)))


@pytest.mark.parametrize(("labels", "folds"), [([0, 0, 1], None), ([0, 0, 0, 1], 2)])
def test_the_smallest_studies_keep_enough_speakers_to_train(labels, folds):
    dataset = study_of(np.zeros((len(labels), 1)), labels=labels, who=range(len(labels))).dataset
    assert all(len(fold.outer.train) == 2 for fold in make_plan(dataset, ScoreSettings(folds=folds)).folds)


@pytest.mark.slow
def test_a_few_balanced_clips_give_no_class_too_many_predictions(emodb):
    """Each study trains on 32 clips of four speakers, and labels all clips of the other six."""
    paths = [path for path in emodb if path.name[5] in "WFTN"]
    vectors, labels = load_model().embed_all(paths), np.array([path.name[5] for path in paths])
    who, excesses = np.array([path.name[:2] for path in paths]), []
    for random in map(np.random.default_rng, range(20)):
        speakers = random.permutation(np.unique(who))[:4]
        cells = [np.flatnonzero((who == speaker) & (labels == label)) for speaker in speakers for label in "WFTN"]
        train, is_new = np.concatenate([random.permutation(rows)[:2] for rows in cells]), ~np.isin(who, speakers)
        study = study_of(vectors[train], labels=labels[train], who=who[train], refit=True, measurements=None)
        predicted = trial_of(study, 1).refitted.model.predict(vectors[is_new]).values.astype(int)
        excesses.append(max(np.bincount(predicted, minlength=4) / np.unique(labels[is_new], return_counts=True)[1]))
    assert np.median(excesses) < 1.4
