"""Studies that could mislead: what is scored, and what the verdict and the warnings say. All vectors are synthetic."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from in_memory import run_study
from studies import study_of
from support import ROOT, blobs, kinds, read_json, read_rows, voice, write_scored, write_wav

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.io.stored import write_json
from pyparaling.report.system_tables import compared_systems
from pyparaling.report.verdict import verdict
from pyparaling.scoring import head as svm
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.plan import make_plan
from pyparaling.scoring.results import Results
from pyparaling.settings.scoring import ScoreSettings


def test_blank_splits_train_and_a_submission_never_saw_its_clips(evaluate, tmp_path):
    vectors, labels, who = blobs()
    results = evaluate(vectors, labels, who, split=np.where(who > 3, "test", ""))
    assert (results["protocol"][:13], results["data"]["scored"]) == ("train to test", 36)
    assert len(read_rows(tmp_path / "out" / "submission.csv")) == 36
    assert "few_speakers" in kinds(results)
    assert "warning: only 2 speakers were scored" in evaluate.said
    assert "only 2 speakers" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert Results.from_json(results).to_json().items() <= results.items()
    results = evaluate(vectors, labels, who, split=np.where(who > 3, "test", ""), options=["--folds", 6])
    assert not (tmp_path / "out" / "submission.csv").exists()
    assert results["warnings"] == []


@pytest.mark.parametrize(("speakers", "said"), [(5, "5 speakers cannot give p < 0.05"), (6, "above the control")])
def test_a_test_that_cannot_be_significant_says_so(speakers, said):
    vectors, labels, who = blobs(speakers, classes=2)
    results = run_study(study_of(labels[:, None], 0 * vectors, labels=labels, who=who), 1).results
    assert said in " ".join(verdict(results))
    assert "not clearly different" not in " ".join(verdict(results))


def test_a_control_that_wins_is_named():
    vectors, labels, who = blobs()
    results = run_study(study_of(vectors[:, :1], vectors, labels=labels, who=who), 1).results
    assert [warning.kind for warning in results.warnings] == ["control_wins"]
    assert "The control system1 scores better" in verdict(results)[1]


def test_a_mixture_of_systems_is_called_one():
    _, labels, who = blobs(speakers=8)
    noisy = (np.random.default_rng(seed).normal(labels[:, None], 2, (len(who), 3)) for seed in (0, 1))
    rivals = list(noisy)
    rivals[1] = np.roll(rivals[0], 18, axis=0)  # equally good, with the speakers' luck exchanged
    results = run_study(study_of(*rivals, labels=labels, who=who, roles=["candidate"] * 2, fuses=False), 1).results
    assert sum(results.mixture.values()) == 8
    assert verdict(results)[0].startswith("How good: A mixture of systems (system")
    assert compared_systems(results)[0][2].score == results.score  # the first row of the top figure


@pytest.mark.parametrize(("kind", "option"), [("hybrid", "epochs"), ("xvector", "margin")])
def test_models_that_differ_in_more_than_their_seed_compete(cli, tones, tmp_path, kind, option):
    folders = []
    for seed, value in enumerate([0.5, 0.5, 1]):
        model = shutil.copytree(ROOT / "tests/fixtures/v1" / kind, tmp_path / f"model{seed}")
        record = read_json(model / "model.json")
        write_json(model / "model.json", record | {"training": record["training"] | {"seed": seed, option: value}})
        cli("embed", "--model", model, "--pool", "mean", tones, tmp_path / f"v{seed}")
        folders.append(tmp_path / f"v{seed}")
    cli("study", tones, *folders, tmp_path / "out")
    assert [family["systems"] for family in read_json(tmp_path / "out/results.json")["seeds"]] == [["v0", "v1"]]


def test_vectors_of_different_widths_are_not_seeds_of_one_model():
    vectors, labels, who = blobs()
    options = {"roles": ["candidate"] * 2, "models": [{"seed": 0}, {"seed": 1}]}
    results = run_study(study_of(vectors[:, :1], vectors, labels=labels, who=who, **options), 1).results
    assert (results.seeds, results.system) == ([], "system1")


def test_one_loss_serves_the_search_and_the_refit(monkeypatch):
    vectors, labels, who = blobs()
    losses, fit = set(), svm.LinearSvm.fit
    monkeypatch.setattr(svm, "_MOST_GRAM_ROWS", len(who) - 1)  # only the refit is past it
    monkeypatch.setattr(svm.LinearSvm, "fit", lambda self, *rest: losses.add(self.loss) or fit(self, *rest))
    results = run_study(study_of(vectors, labels=labels, who=who, refit=True), 1).results
    assert losses == {"squared_hinge"} == {results.systems[0].head["loss"]}


@pytest.mark.parametrize(("offset", "factor"), [(1.7e9, 1), (0, 1e200), (3e-200, 1e-200)])
def test_regression_does_not_depend_on_the_labels_units(evaluate, offset, factor):
    vectors, _, who = blobs()
    values = (vectors[:, 0] / vectors[:, 0].std() + np.random.default_rng(1).normal(0, 0.4, len(who))).round(2)
    values = values.astype(np.float64)
    plain = run_study(study_of(vectors, labels=values, who=who, regression=True), 1).results
    results = evaluate(vectors, offset + factor * values, who, options=["--regression"])
    assert [results["ccc"], *results["interval"]] == pytest.approx([plain.score, *plain.interval], abs=1e-3)
    assert results["mae"] / factor == pytest.approx(plain.metrics["mae"], abs=1e-3)
    written = np.array([(float(row["prediction"]) - offset) / factor for row in evaluate.rows])
    assert np.abs(written - values).mean() == pytest.approx(plain.metrics["mae"], abs=1e-3)


@pytest.mark.parametrize("copied_to", ["another speaker", "the next speaker, in a ring", "the test split"])
def test_duplicates_are_named_and_never_on_both_sides(copied_to, evaluate):
    random, who = np.random.default_rng(0), np.repeat(np.arange(6), 10)
    vectors, labels = random.normal(0, 1, (60, 200)), random.integers(2, size=60)
    copies = np.arange(30 if copied_to == "the test split" else 60)
    new_speakers = (who[copies] + 1) % 6 if "ring" in copied_to else who[copies] + 6
    split = {"split": ["train"] * 60 + ["test"] * 30} if copied_to == "the test split" else {}
    rounded = vectors[copies] * random.normal(1, 0.003, (len(copies), 200))
    results = evaluate(np.r_[vectors, rounded], np.r_[labels, labels[copies]], np.r_[who, new_speakers], **split)
    assert results["uar"] < 72  # the labels are random
    assert "duplicates" in kinds(results)
    assert "u00000 = u00060" in evaluate.said
    if not split:
        assert [row["fold"] for row in evaluate.rows[:60]] == [row["fold"] for row in evaluate.rows[60:]]


def test_equal_files_are_duplicates_whatever_their_vectors(cli, tmp_path):
    table, scp = write_scored(tmp_path, *blobs())
    for number, hertz in ((0, 100), (1, 200), (50, 100)):
        write_wav(tmp_path / f"u{number:05d}.wav", voice(hertz=hertz))
    assert (
        "1 pair(s) of clips hold the same audio: u00000 = u00050" in cli("evaluate", table, scp, tmp_path / "out").err
    )


def test_speakers_that_look_alike_are_named_and_share_a_fold(evaluate):
    vectors, labels, who = blobs()
    results = evaluate(vectors, labels, np.array(["3", "03", "a", "b", "c", "d"])[who])
    assert "'03' and '3' look alike" in evaluate.said
    assert [choice["fold"] for choice in results["choices"]] == ["03+3", "a", "b", "c", "d"]


@pytest.mark.parametrize(("twin", "shown"), [("so\u200b sad", "\\u200b"), ("so\xa0sad", "\\xa0"), ("so  sad", "o  s")])
def test_labels_that_differ_invisibly_are_refused(refused, tmp_path, twin, shown):
    vectors, labels, who = blobs()
    data = write_scored(tmp_path, vectors, np.array(["so sad", twin, "glad"])[labels], who)
    message = refused("evaluate", *data, tmp_path / "out")
    assert "'so sad'" in message
    assert shown in message


@pytest.mark.parametrize("has_speakers", [False, True])
def test_cuts_of_one_recording_share_a_fold_and_perturbed_ones_only_train(has_speakers):
    clips = [
        Clip(f"{n}_{copy}", Audio(f"{n}.wav"), f"s{n % 6}" if has_speakers else None, "ab"[n // 6 % 2], origin=str(n))
        for n in range(36)
        for copy in range(3)
    ]
    clips = [replace(clip, augmented=not clip.key.endswith("0")) for clip in clips]
    dataset = Dataset.of(clips, False, same_speakers=not has_speakers)
    plan = make_plan(dataset, ScoreSettings())
    assert plan.scored_rows(dataset).tolist() == list(range(0, 108, 3))
    for train, test in (split for fold in plan.folds for split in (fold.outer, *fold.inner)):
        assert not set(train // 3) & set(test // 3)
        assert (test % 3 == 0).all()
        assert len(train) == 3 * len(set(train // 3))


def test_predictions_keep_the_columns_asked_for(evaluate):
    vectors, labels, who = blobs()
    evaluate(vectors, labels, who, Site=who % 2, options=["--keep-columns", "speaker,Site"])
    assert list(evaluate.rows[0])[-2:] == ["p_2", "Site"]
    assert [int(row["Site"]) for row in evaluate.rows] == (who % 2).tolist()
