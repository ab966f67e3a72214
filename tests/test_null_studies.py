"""Random labels must find nothing, and a real effect must be found. utils/benchmarks/null_studies.py runs more."""

from dataclasses import replace

import numpy as np
import pytest
from in_memory import trial_of
from null_studies import DESIGNS, Design, Voices, outcome_of
from sklearn.metrics import balanced_accuracy_score
from studies import study_of

from pyparaling import load_model
from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.diagnostics.findings import diagnose
from pyparaling.scoring.dataset import ScoreSettings
from pyparaling.scoring.splitters import make_plan

on_real_voices = pytest.mark.xdist_group("voices")


def assert_at_chance(outcomes):
    leads, aucs, claims = np.array(outcomes).T
    assert -5 <= leads.mean() <= 2 and np.nanmean(aucs) <= 0.53 and claims.mean() <= 0.05


@pytest.fixture(scope="module")
def voices(real_data, emodb):
    """Forty speakers: 25 readers, and ten actors, of whom five count once for each half of the sentences."""
    clips = [Clip(path.stem, Audio(str(path)), path.name[: 3 if path.name < "12" else 2]) for path in emodb]
    for path in sorted(real_data.glob("LibriSpeech/*/*/*/*.flac")):
        starts = [start for start in (0, 2, 4, 6) if path.stat().st_size > 25_000 * (start + 2)]
        clips += [Clip(f"{path.stem}-{s}", Audio(str(path), s, s + 1.5), path.parts[-3]) for s in starts]
    return Voices.of(clips, 8)


@pytest.mark.slow
@on_real_voices
def test_random_labels_of_real_voices_find_nothing(voices):
    assert len(voices.speakers) == 40
    of_classes = []
    for number, (name, design) in enumerate(DESIGNS.items()):
        outcomes = [outcome_of(voices.null_study(design, [number, seed])) for seed in range(8)]
        leads = np.array(outcomes)[:, 0]
        assert leads.mean() <= 3.5 * leads.std(ddof=1) / np.sqrt(len(leads)), name  # p = 0.005 for each design
        of_classes += outcomes if design.classes else []
    assert_at_chance(of_classes)


@pytest.mark.slow
@on_real_voices
def test_a_modest_effect_is_found_and_the_stored_classifier_keeps_the_promise(voices):
    """The patients' real vectors are moved a little, by a share of the difference between two other voices."""
    means, outcomes = np.array([voices.vectors[rows].mean(axis=0) for rows in voices.speakers]), []
    for seed in range(10):
        order, is_ill = np.random.default_rng(seed).permutation(40), np.arange(38) % 2
        rows = np.concatenate([voices.speakers[speaker] for speaker in order[2:]])
        who = np.repeat(np.arange(38), [len(voices.speakers[speaker]) for speaker in order[2:]])
        vectors, labels, studied = voices.vectors.copy(), is_ill[who], who < 24
        vectors[rows] += 0.2 * labels[:, None] * (means[order[0]] - means[order[1]])
        design = Design(24, None, settings={"folds": 6})
        study = replace(voices, vectors=vectors).study(rows[studied], who[studied], labels[studied], design)
        trial = trial_of(replace(study, refit=True), 1)
        findings = diagnose(trial, None)
        predicted = trial.refitted.model.predict(vectors[rows[~studied]]).values
        kept = 100 * balanced_accuracy_score(labels[~studied], predicted)
        outcomes.append((findings.results.score, kept, findings.results.is_above_chance))
    promised, kept, found = np.mean(outcomes, axis=0)
    assert 60 < promised < 85 and found >= 0.5
    assert -4 < kept - promised < 10  # the stored classifier learns from more speakers than any fold


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_synthetic_noise_has_an_auc_near_a_half(loss, monkeypatch):
    monkeypatch.setattr("pyparaling.scoring.systems.loss_for", lambda clips, columns: loss)
    outcomes, settings = [], ScoreSettings(positive="1")
    for seed in range(20):
        random, who = np.random.default_rng(seed), np.repeat(np.arange(12), 3)
        study = study_of(random.normal(size=(36, 40)), labels=who % 2, who=who, measurements=None)
        outcomes.append(outcome_of(replace(study, settings=settings)))
    lead, auc, claims = np.mean(outcomes, axis=0)
    assert abs(lead) < 6 and abs(auc - 0.5) < 0.12 and claims <= 0.05


@pytest.mark.parametrize("sizes", [(6, 6), (3, 8), (2, 3, 4), (13, 14), (7, 11, 25)])
def test_the_classes_of_the_training_speakers_say_nothing_of_the_test_labels(sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    dataset = study_of(np.zeros((len(labels), 1)), labels=labels, who=np.arange(len(labels))).dataset
    plan = make_plan(dataset, ScoreSettings())
    (counts,) = {tuple(np.bincount(labels[fold.outer.train])) for fold in plan.folds}
    assert counts == tuple(size - -(-size // len(plan.folds)) for size in sizes)
    assert len(plan.scored_rows(dataset)) == len(labels)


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
