"""The verdict answers a reader's questions, and the report opens with it. All vectors are synthetic."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from in_memory import run_study
from studies import study_of
from support import blobs, read_json, read_rows, write_blocks, write_scored

from pyparaling.report.verdict import verdict
from pyparaling.scoring.results import Adaptation, Audit, FactScore, PairedTest
from pyparaling.settings.scoring import ScoreSettings


def test_a_plain_run_ends_with_four_short_lines_that_name_the_model(cli, tones, tmp_path):
    cli("embed", "--model=fbank", tones, tmp_path / "vec")
    *lines, _ = (
        cli("evaluate", "--no-audit", tones, tmp_path / "vec", tmp_path / "out").out.rpartition("\n\n")[2].splitlines()
    )
    assert [line.partition(": ")[0] for line in lines] == ["How good", "Against what", "Can it be trusted", "What next"]
    assert lines[0].startswith("How good: fbank scores a UAR of 100.0")
    assert len(re.findall(r"\d[\d.]*", " ".join(lines))) <= 6 and max(map(len, lines)) <= 120
    assert "With care. Read the warnings (few speakers" in lines[2]
    assert [path.name for path in (tmp_path / "out/figures").iterdir()] == ["systems.pdf"]


def test_a_score_at_chance_is_not_trusted():
    vectors, labels, who = blobs()
    results = run_study(study_of(np.random.default_rng(0).permutation(vectors), labels=labels, who=who), 1).results
    assert "not clearly above chance" in verdict(results)[1] and "trusted: No." in verdict(results)[2]


def test_a_label_of_speakers_is_trusted_only_after_columns_were_checked():
    random, who = np.random.default_rng(0), np.repeat(np.arange(20), 2)
    results = run_study(study_of(random.normal(3 * (who % 2)[:, None], 1, (40, 4)), labels=who % 2, who=who), 1).results
    clean = Audit(40, results.score, 50, (40, 60), [FactScore("level", True, {}, 50, (40, 60))])
    assert "not checked for confounds" in verdict(results)[2]
    assert "With care" in verdict(replace(results, audit=clean))[2]
    assert "trusted: Yes" in verdict(replace(results, audit=clean, subgroups=["sex"]))[2]


def test_a_clinical_report_opens_with_the_speakers_table_and_names_those_missed(evaluate, tmp_path):
    random, who = np.random.default_rng(0), np.repeat(np.arange(30), 3)
    is_patient = who % 3 == 0
    vectors = (random.normal(size=(30, 4))[who] + is_patient[:, None]) + random.normal(0, 0.3, (90, 4))
    evaluate(vectors, np.where(is_patient, "patient", "control"), who, options=["--positive=patient"])
    speakers = read_rows(tmp_path / "out/speaker_predictions.csv")
    counts = Counter((row["label"], row["prediction"]) for row in speakers)
    table = read_rows(tmp_path / "out/tables/speaker_confusion.csv")
    names = ["patient", "control"]
    assert [[int(row[f"called {b}"]) for b in names] for row in table] == [[counts[a, b] for b in names] for a in names]
    assert f"finds {counts['patient', 'patient']} of the 10 speakers labelled patient" in evaluate.said
    assert f"flags {counts['control', 'patient']} of the 20 others" in evaluate.said
    missed = {row["speaker"] for row in speakers if (row["label"], row["prediction"]) == ("patient", "control")}
    assert missed and set(read_rows(tmp_path / "out/tables/missed.csv")[0]["speakers"].split(", ")) == missed
    page = (tmp_path / "out/report.html").read_text()
    assert page.index('id="verdict"') < page.index('id="speaker_confusion"') < page.index("<table") < page.index("<img")
    assert 'id="missed"' in page and 'id="classes_by_speaker"' not in page


@pytest.mark.parametrize(
    ("gains", "answer"),
    [((9, 9), "Yes"), ((0, 9), "Partly"), ((9, 0), "Partly"), ((0, 0), "Not clearly"), ((-9, 9), "No")],
)
def test_adapting_helped_only_if_it_beats_the_start_and_the_labels_alone(gains, answer):
    vectors, labels, who = blobs()
    results = run_study(study_of(vectors, labels=labels, who=who, measurements=None), 1).results
    over_start, over_labels = (PairedTest(gain, (gain - 5, gain + 5), 0.01 if gain else 0.9, 0.001) for gain in gains)
    found = Adaptation("start", 70 - gains[0], 70 - gains[1], 70, {}, over_labels, over_start)
    assert verdict(replace(results, adaptation=found))[2].startswith(f"Did adapting help: {answer}.")


@pytest.mark.parametrize(("by", "tested"), [(("task",), None), (("task", "site"), ["site"])])
def test_what_the_voice_adds_is_tested_only_for_columns_that_predict_the_labels(by, tested):
    vectors, labels, who = blobs(speakers=8, each=24, classes=2)
    sites = labels ^ (np.random.default_rng(0).random(len(labels)) < 0.2)
    study = study_of(vectors, labels=labels, who=who, measurements=None)
    cells = [{"task": "abc"[n % 3], "site": "xy"[site]} for n, site in enumerate(sites)]
    clips = [replace(clip, columns=own) for clip, own in zip(study.dataset.clips, cells, strict=True)]
    study = replace(study, dataset=replace(study.dataset, clips=clips), settings=ScoreSettings(by=by, folds=3))
    results = run_study(study, 1).results
    assert (results.added_value and results.added_value.columns) == tested and len(results.subgroups) >= 3
    assert "task" not in " ".join(verdict(results))


def test_the_files_of_a_study_are_named_by_system(cli, tmp_path):
    vectors, labels, who = blobs(speakers=4)
    ours = write_blocks(tmp_path / "ours", vectors, blocks := ["layer1_mean", "layer1_std"])
    theirs = [write_blocks(tmp_path / name, vectors, blocks, "xvector") for name in ("x 50%", "X 50&")]
    cli("study", write_scored(tmp_path, vectors, labels, who)[0], ours, *theirs, tmp_path / "out")
    assert read_json(tmp_path / "out/results.json")["system"] == "ours"
    names = {path.name for path in (tmp_path / "out/tables").glob("*aggregations.csv")}
    assert names == {"aggregations.csv", "x_50_aggregations.csv", "X_50_2_aggregations.csv"}


def test_the_columns_that_were_read_are_named_once(cli, tmp_path):
    vectors, labels, who = blobs(speakers=4)
    table, scp = write_scored(tmp_path, vectors, labels, subject=who, other=labels % 2, notes=labels)
    said = cli("evaluate", "--label-column=label,other", table, scp, tmp_path / "out").err
    assert said.count(": read ") == said.count("subject as speaker") == 1 and "notes" not in said


def test_a_class_of_two_clips_calls_for_more_labels(evaluate):
    vectors, _, who = blobs()
    evaluate(vectors, [2 if row in (0, 50) else row // 3 % 2 for row in range(len(who))], who, options=["--no-audit"])
    assert "What next: Label more clips of 2." in evaluate.said
