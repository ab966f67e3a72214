"""Summaries. Documents joined from EmoDB clips, with a planted rule, are synthetic."""

import json
from itertools import product

import numpy as np
import pytest
import soundfile
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score
from sklearn.mixture import GaussianMixture
from support import RATE, read_json, read_rows, voice, write_table, write_wav

from pyparaling.base.audio import Audio
from pyparaling.summarize.budget import select
from pyparaling.summarize.chain import Chain, states_of
from pyparaling.summarize.emissions import fit_mixtures, mixture_scores
from pyparaling.summarize.pauses import cut_at_pauses
from pyparaling.summarize.prosody import NAMES, prosody


def timed_rows(documents=4, count=60, seed=0):
    """Long sentences tend to be in the summary."""
    random, rows = np.random.default_rng(seed), []
    for document in range(documents):
        durations = random.lognormal(0.5, 0.8, count).round(2)
        for start, duration in zip(np.cumsum(durations + 0.3) - durations, durations, strict=True):
            times = {"start": round(start, 2), "end": round(start + duration, 2)}
            label = int(duration * random.lognormal(0, 0.3) > 3)
            rows.append({"document": f"d{document}", **times, "speaker": random.choice(["a", "b"]), "label": label})
    return rows


def test_features_of_a_known_signal():
    times = np.arange(2 * RATE) / RATE
    glide = (0.1 + 0.1 * times) * np.sin(2 * np.pi * (120 * times + 20 * times**2))  # 120 to 200 Hz
    rms = np.array([0.1, 0.3, 0.2, 0.1]) / np.sqrt(2)
    np.testing.assert_allclose(prosody(glide), [1, 120, 200, 160, 80, 40, 80 / np.sqrt(12), *rms, 2], rtol=0.06)
    half = dict(zip(NAMES, prosody(np.concatenate([voice(1, 150), np.zeros(RATE)])), strict=True))
    assert half["voiced_ratio"] == pytest.approx(0.5, abs=0.03)
    assert half["f0_mean"] == pytest.approx(150, abs=1)
    assert np.isnan(prosody(np.zeros(RATE))[1:7]).all()


@pytest.mark.parametrize("count", [1, 2, 6])
def test_the_chain_equals_brute_force(count):
    random = np.random.default_rng(count)
    chain = Chain.of([states_of(random.integers(2, size=size).astype(float), 3) for size in (1, 2, 9, 14)], 3)
    assert not chain.transitions[:2, 4:].any()
    assert not chain.transitions[2:, :2].any()
    scores, paths = random.normal(0, 1, (count, 6)), np.array(list(product(range(6), repeat=count)))
    chances = chain.initial[paths[:, 0]] * chain.transitions[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    chances *= np.exp(scores[np.arange(count), paths].sum(axis=1))
    np.testing.assert_array_equal(chain.best_path(scores), paths[chances.argmax()] % 2)
    np.testing.assert_allclose(chain.inclusion(scores), chances @ (paths % 2) / chances.sum(), atol=1e-6)


def test_mixtures_equal_scikit_learns():
    features, states = np.random.default_rng(0).normal(0, 1, (1000, 3)), np.arange(1000) % 2
    expected = GaussianMixture(12, reg_covar=12 / 500, random_state=0).fit(features[1::2]).score_samples(features)
    np.testing.assert_allclose(mixture_scores(fit_mixtures(features, states, 2), features)[:, 1], expected)


def test_a_budget_is_filled_never_exceeded_and_weighs_length():
    random = np.random.default_rng(0)
    for _ in range(30):
        durations, seconds = random.lognormal(0, 1, 40), random.uniform(0, 60)
        chosen = select(random.random(40), durations, seconds)
        assert 0 <= seconds - durations[chosen].sum() < durations[~chosen].min(initial=np.inf)
    assert select(np.array([0.9, 0.8, 0.8]), np.array([10.0, 5, 5]), 10).tolist() == [False, True, True]


def test_scores_equal_scikit_learns_and_rows_keep_their_order(cli, tmp_path):
    cli("summarize", "fit", "--bins", "1,4", write_table(tmp_path / "train.csv", timed_rows()), tmp_path / "m")
    rows = [row | {"note": "=A1"} for row in np.random.default_rng(0).permutation(timed_rows(seed=1))]
    cli("summarize", "run", tmp_path / "m", write_table(tmp_path / "test.csv", rows), tmp_path / "run")
    found = read_rows(tmp_path / "run" / "sentences.csv")
    assert [(row["start"], row["note"]) for row in found] == [(str(row["start"]), "'=A1") for row in rows]
    printed = cli("summarize", "score", "--format", "json", tmp_path / "test.csv", tmp_path / "run").out
    systems = json.loads(printed)["systems"]
    labels, selected, scores = ([float(row[name]) for row in found] for name in ("label", "selected", "score"))
    expected = [*precision_recall_fscore_support(labels, selected, average="binary")[:3], roc_auc_score(labels, scores)]
    assert [systems["summary"][name]["score"] for name in ("precision", "recall", "f", "auc")] == pytest.approx(
        expected
    )
    assert systems["summary"]["f"]["score"] > 0.7 > systems["random"]["f"]["interval"][1]
    assert systems["every sentence"]["recall"]["score"] == 1
    cli("summarize", "run", "--budget", "20s", tmp_path / "m", tmp_path / "test.csv", tmp_path / "run")
    assert 76 < read_json(tmp_path / "run" / "summary.json")["seconds"] < 80.001


@pytest.fixture(scope="module")
def planted(emodb, tmp_path_factory):
    """A document for each speaker. The summary is the sentences made 9 dB louder, which timing cannot tell."""
    folder, random, rows = tmp_path_factory.mktemp("planted"), np.random.default_rng(0), []
    for speaker in sorted({path.name[:2] for path in emodb}):
        pieces, time, level = [], 0, random.uniform(0.008, 0.03)
        for path in [path for path in emodb if path.name.startswith(speaker)][:24]:
            samples, label = soundfile.read(path)[0], int(random.random() < 0.3)
            pieces += [samples / samples.std() * level * 2.8**label, np.zeros(RATE // 2)]
            times = {"start": time / RATE, "end": (time + len(samples)) / RATE}
            rows.append({"document": speaker, **times, "speaker": speaker, "file": f"{speaker}.wav", "label": label})
            time += len(samples) + RATE // 2
        write_wav(folder / f"{speaker}.wav", np.concatenate(pieces))
    return write_table(folder / "train.csv", rows[:168]), write_table(folder / "test.csv", rows[168:])


@pytest.mark.parametrize("options", [["--kind", "paper"], ["--kind", "hybrid", "--embeddings", "fbank"]])
def test_a_planted_prosodic_rule_is_recovered_on_unseen_speakers(cli, planted, tmp_path, options):
    cli("summarize", "fit", "--bins", 1, *options, planted[0], tmp_path / "m")
    figures = {}
    for flag in ("--audio", "--no-audio"):
        cli("summarize", "run", flag, tmp_path / "m", planted[1], tmp_path / "run")
        printed = cli("summarize", "score", "--format", "json", planted[1], tmp_path / "run").out
        figures[flag] = json.loads(printed)["systems"]["summary"]
    assert figures["--audio"]["f"]["score"] > 0.85
    assert figures["--no-audio"]["auc"]["score"] < 0.7
    write_wav(tmp_path / "odd.wav", np.concatenate([voice(1), np.zeros(RATE), voice(1)]))
    spans = [("one", 0, 1), ("odd", 0, 1), ("odd", 1.1, 1.9), ("odd", 0.5, 2.5), ("odd", 2, 2), ("odd", 2, 2.01)]
    rows = [{"document": name, "start": a, "end": b, "speaker": "", "file": "odd.wav"} for name, a, b in spans]
    cli("summarize", "run", "--budget", 1, tmp_path / "m", write_table(tmp_path / "odd.csv", rows), tmp_path / "odd")
    assert all(0 <= float(row["score"]) <= 1 for row in read_rows(tmp_path / "odd" / "sentences.csv"))
    assert soundfile.info(tmp_path / "odd" / "odd.summary.wav").duration == pytest.approx(2.5)  # overlaps sound once


def test_plain_audio_is_cut_at_its_pauses(planted, tmp_path):
    rows = [row for row in read_rows(planted[1]) if row["document"] == "14"]
    spans = cut_at_pauses(Audio(str(planted[1].with_name("14.wav"))))
    assert len(rows) <= len(spans) <= len(rows) + 4
    assert all(min(abs(start - float(row["start"])) for start, _ in spans) < 0.3 for row in rows)
    for samples in (np.zeros(100), np.zeros(50 * RATE), voice(50)):
        spans = np.array(cut_at_pauses(Audio(str(write_wav(tmp_path / "a.wav", samples)))))
        assert 0 < np.diff(spans).min() <= np.diff(spans).max() <= 20.1


def test_the_page_plays_the_chosen_sentences(cli, planted, browser, tmp_path):
    source = tmp_path / "<b>a #1.wav"
    source.write_bytes(planted[1].with_name("14.wav").read_bytes())
    cli("summarize", "run", "--budget", "30%", "default", source, tmp_path / "run")
    chosen = [row for row in read_rows(tmp_path / "run" / "sentences.csv") if row["selected"] == "1"]
    (labels,) = (tmp_path / "run").glob("*.labels.txt")
    assert [float(line.split("\t")[0]) for line in labels.read_text().splitlines()] == [
        float(r["start"]) for r in chosen
    ]
    page = browser.new_page()
    page.goto((tmp_path / "run" / "summary.html").as_uri())
    assert page.locator("rect.chosen").count() == len(chosen)
    page.locator("button").nth(1).click()
    page.wait_for_selector("tr.playing")
    assert page.evaluate("document.querySelector('audio').currentTime") >= float(chosen[0]["end"]) - float(
        chosen[0]["start"]
    )


def test_manifests_and_awkward_names(cli, tmp_path):
    write_wav(tmp_path / "a.wav", voice(3))
    rows = [{"document": "../<script>x", "file": "a.wav", "start": n, "end": n + 1, "label": n % 2} for n in range(3)]
    cli("summarize", "run", "--budget", 1, "default", write_table(tmp_path / "t.csv", rows), tmp_path / "run")
    assert "<script>x" not in (tmp_path / "run" / "summary.html").read_text()
    assert len(list((tmp_path / "run").glob("*.wav"))) == 1
    cli("prepare", "table", tmp_path / "t.csv", tmp_path / "m")
    cli("summarize", "fit", tmp_path / "m", tmp_path / "own")
    cli("summarize", "run", tmp_path / "own", tmp_path / "m", tmp_path / "run")
    assert "3 sentences of 1 document" in cli("summarize", "score", tmp_path / "m", tmp_path / "run").out


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"end": 0}, [], "row 2: ends at 0 s, before"),
        ({"label": 2}, [], "row 2: the label"),
        ({"start": ""}, [], "row 2: needs"),
        ({"file": "none.wav"}, [], "none.wav"),
        ({}, ["--budget", "5"], "--budget"),
        ({}, ["--budget", "0s"], "--budget"),
    ],
)
def test_faults_get_one_line(refused, tmp_path, change, options, cause):
    table = write_table(tmp_path / "t.csv", [timed_rows()[0] | change])
    assert cause in refused("summarize", "run", *options, "default", table, tmp_path / "run")


def test_the_shipped_model_on_amis_test_series(cli, real_data, tmp_path):
    cli("summarize", "import-ami", real_data / "ami_annotations.tar.xz", tmp_path / "ami")
    cli("summarize", "run", "default", tmp_path / "ami" / "test.csv", tmp_path / "run")
    result = json.loads(
        cli("summarize", "score", "--format", "json", tmp_path / "ami" / "test.csv", tmp_path / "run").out
    )
    assert result["documents"] == 20
    assert result["systems"]["every sentence"]["f"]["score"] == pytest.approx(0.297, abs=0.002)
    assert result["systems"]["summary"]["f"]["score"] >= 0.53
    assert result["systems"]["summary"]["auc"]["score"] >= 0.85
