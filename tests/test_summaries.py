"""Summaries. Documents joined from EmoDB clips, with a planted rule, are synthetic."""

import json
import resource
import shutil
import signal
import tracemalloc
from itertools import product

import numpy as np
import pytest
import soundfile
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score
from sklearn.mixture import GaussianMixture
from support import COMMAND, RATE, ROOT, read_json, read_rows, shell, voice, write_table, write_wav

from pyparaling.audio.types import Audio
from pyparaling.io import text as text_files
from pyparaling.io.stored import SHIPPED
from pyparaling.summarize import documents as spool
from pyparaling.summarize import page as summary_files
from pyparaling.summarize.budget import fill_by_score, passed_over
from pyparaling.summarize.features import NAMES, prosody
from pyparaling.summarize.model import Chain, fit_mixtures, mixture_scores, states_of
from pyparaling.summarize.scores import words_of
from pyparaling.summarize.sentences import cut_at_pauses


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


def scored(cli, table, run, *options):
    return json.loads(cli("summarize", "score", "--format", "json", *options, table, run).out)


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
    chain = Chain.estimate([states_of(random.integers(2, size=size).astype(float), 3) for size in (1, 2, 9, 14)], 3)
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


def test_filling_by_score_passes_over_only_what_does_not_fit():
    random = np.random.default_rng(0)
    for _ in range(200):
        scores, durations, seconds = random.random(40), random.lognormal(0, 1, 40), random.uniform(0, 70)
        chosen = fill_by_score(scores, durations, seconds)
        left = seconds - durations[chosen].sum()
        assert 0 <= left <= max(0.1 * seconds, durations[~chosen].min(initial=np.inf))
        above_cut_off = np.flatnonzero(~chosen & (scores > (scores[chosen].min() if chosen.any() else 0)))
        expected = {index: seconds - durations[chosen & (scores > scores[index])].sum() for index in above_cut_off}
        assert passed_over(scores, durations, chosen, seconds) == pytest.approx(expected)
        assert all(durations[index] > then_left for index, then_left in expected.items())
        assert fill_by_score(scores, durations, durations.sum()).all()


def test_filling_by_score_does_not_pad_with_fragments():
    scores, durations = np.array([0.9, 0.8, 0.7, 0.01]), np.array([9.2, 5, 0.4, 0.3])
    assert fill_by_score(scores, durations, 10).tolist() == [True, False, True, False]
    assert fill_by_score(scores, durations, 1).tolist() == [False, False, True, True]


def test_time_recall_and_rouge_equal_brute_force(cli, tmp_path):
    random = np.random.default_rng(0)
    rows = [row | {"said": " ".join(random.choice(list("abcdefghij"), random.integers(6)))} for row in timed_rows()]
    rows[3]["label"] = ""
    table = write_table(tmp_path / "t.csv", rows)
    cli("summarize", "run", "--budget", 0.3, "default", table, tmp_path / "run")
    found = [row for row in read_rows(tmp_path / "run" / "sentences.csv") if row["label"]]
    reference, chosen = ([row for row in found if row[name] == "1"] for name in ("label", "selected"))

    def seconds(rows):
        return sum(float(row["end"]) - float(row["start"]) for row in rows)

    def ngrams(rows, n):
        texts = [" ".join(row["said"] for row in rows if row["document"] == f"d{d}").split() for d in range(4)]
        return [(d, *words[i : i + n]) for d, words in enumerate(texts) for i in range(len(words) - n + 1)]

    expected = {"time_recall": seconds(row for row in chosen if row in reference) / seconds(reference)}
    for n in (1, 2):
        wanted, given = ngrams(reference, n), ngrams(chosen, n)
        expected[f"rouge{n}"] = sum(min(wanted.count(gram), given.count(gram)) for gram in set(wanted)) / len(wanted)
    result = scored(cli, table, tmp_path / "run", "--text-column", "said")
    for name, value in expected.items():
        assert 0 < value < 1
        assert result["systems"]["summary"][name]["score"] == pytest.approx(value)
        assert result["systems"]["every sentence"]["time_recall"]["score"] == pytest.approx(1)
        assert result["lead"][name]["score"] == pytest.approx(value - result["systems"]["the longest"][name]["score"])
    assert "ROUGE" not in cli("summarize", "score", table, tmp_path / "run").out
    assert words_of("Cafe\u0301, CAFÉ; नमस्ते!") == ["café", "café", "नमस्ते"]


def test_only_the_test_split_is_scored(cli, tmp_path):
    rows = [
        row | {"split": {"d0": "train", "d1": "", "d2": "dev", "d3": "Test"}[row["document"]]} for row in timed_rows()
    ]
    table, test_only = write_table(tmp_path / "t.csv", rows), write_table(tmp_path / "test.csv", rows[180:])
    cli("summarize", "run", "--budget", "model", "default", table, tmp_path / "run")
    result = scored(cli, table, tmp_path / "run")
    assert (result["documents"], result["sentences"]) == (1, 60)
    assert result == scored(cli, test_only, tmp_path / "run")
    printed = cli("summarize", "score", write_table(tmp_path / "train.csv", rows[:60]), tmp_path / "run")
    assert "60 sentences" in printed.out
    assert "warning: the run has no labelled sentence of a test split" in printed.err


@pytest.mark.parametrize(
    ("columns", "kept_as"),
    [
        (["Score"], ["Score"]),
        (["SELECTED", "Score"], ["SELECTED", "Score"]),
        (["score", "selected"], ["input_score", "input_selected"]),
        (["input_score", "score"], ["input_score", "input_input_score"]),
    ],
)
def test_the_users_score_column_is_kept(cli, tmp_path, columns, kept_as):
    rows = [row | {"document": "=d"} | dict.fromkeys(columns, str(n)) for n, row in enumerate(timed_rows(1, 20))]
    table, first = write_table(tmp_path / "t.csv", rows), tmp_path / "run" / "sentences.csv"
    cli("summarize", "run", "--budget", 0.5, "default", table, first.parent)
    found = read_rows(first)
    assert list(found[0])[5:] == [*kept_as, "score", "selected"]
    assert all(row[name] == str(n) for n, row in enumerate(found) for name in kept_as)
    expected = roc_auc_score([row["label"] for row in rows], [float(row["score"]) for row in found])
    for labels in (table, first):
        assert scored(cli, labels, first.parent)["systems"]["summary"]["auc"]["score"] == pytest.approx(expected)
    cli("summarize", "run", "--budget", 0.5, "default", first, tmp_path / "again")
    assert read_rows(tmp_path / "again" / "sentences.csv") == found


@pytest.mark.parametrize("column", ["stop", "duration"])
def test_other_columns_give_the_end(cli, tmp_path, column):
    rows = timed_rows(1, 20)
    ends = [round(row["end"] - row["start"], 2) if column == "duration" else row["end"] for row in rows]
    others = [{"document": "d0", "start": row["start"], column: end} for row, end in zip(rows, ends, strict=True)]
    cli("summarize", "run", "--budget", 1, "default", write_table(tmp_path / "t.csv", others), tmp_path / "run")
    assert scored(cli, write_table(tmp_path / "labels.csv", rows), tmp_path / "run")["sentences"] == 20


def test_a_corrected_table_is_not_overwritten(cli, refused, tmp_path):
    command = ["summarize", "run", "default", write_table(tmp_path / "t.csv", timed_rows(1)), tmp_path / "run"]
    cli(*command)
    path = tmp_path / "run" / "sentences.csv"
    original = path.read_text()
    path.write_text(corrected := original.replace(",0\n", ",1\n", 1))
    assert all(part in refused(*command) for part in ("sentences.csv", "--force"))
    assert path.read_text() == corrected != original
    cli(*command, "--force")
    assert path.read_text() == original


def test_a_full_disk_gives_one_line_with_the_path(tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    write_wav(tmp_path / "a.wav", voice(10))
    table = write_table(tmp_path / "t.csv", [{"document": "d", "file": "a.wav", "start": 0, "end": 10}])
    command = [*COMMAND, "summarize", "run", "--budget", 1, "default", table, tmp_path / "run"]
    (line,) = shell(*command, status=1, preexec_fn=small_disk).err.splitlines()
    assert line.startswith(f"error: {tmp_path / 'run'}: ")
    assert not (tmp_path / "run").exists()


def test_memory_follows_the_longest_document_and_pages_are_bounded(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(summary_files, "SENTENCES_PER_PAGE", 200)
    monkeypatch.setattr(spool, "_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 10_000)
    peaks = []
    for documents in (2, 10, 30):  # the first run fills the caches
        rows = sorted(timed_rows(documents, 100), key=lambda row: row["start"])  # this mixes the documents
        table, out = write_table(tmp_path / "t.csv", [row | {"note": "x" * 500} for row in rows]), tmp_path / "run"
        tracemalloc.start()
        cli("summarize", "run", "--budget", 0.2, "default", table, out)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / 2000 < 200  # bytes for each further row, which holds over 500
    assert [row["start"] for row in read_rows(out / "sentences.csv")] == [str(row["start"]) for row in rows]
    pages = [(out / name).read_text() for name in ["summary.html", *(f"summary-{n}.html" for n in range(2, 16))]]
    assert [page.count("<rect") for page in pages] == [200] * 15
    assert 'href="./summary-2.html"' in pages[0]
    assert "Next" not in pages[-1]


def test_a_damaged_or_mixed_summariser_gets_one_line(cli, refused, tmp_path):
    table, model = write_table(tmp_path / "t.csv", timed_rows(2, 30)), tmp_path / "m"
    for seed in (1, 2):
        training = write_table(tmp_path / "train.csv", timed_rows(2, 30, seed))
        cli("summarize", "fit", "--kind", "paper", "--bins", 1, training, tmp_path / f"m{seed}")

    def assert_refused(original, name, content):
        shutil.copytree(original, model, dirs_exist_ok=True)
        (model / name).write_bytes(content)
        assert str(model) in refused("summarize", "run", model, table, tmp_path / "run")

    released = [ROOT / "tests/fixtures/v1" / name for name in ("paper_summariser", "hybrid_summariser")]
    folders = [tmp_path / "m1", tmp_path / "m2", SHIPPED / "default", *released]
    for one, other in product(folders, repeat=2):
        if one != other:
            assert_refused(one, "summariser.npz", (other / "summariser.npz").read_bytes())
    for folder in (folders[0], folders[2]):
        arrays, record = (folder / "summariser.npz").read_bytes(), read_json(folder / "summariser.json")
        for damaged in (b"", arrays[: len(arrays) // 2], arrays[:200] + bytes(200) + arrays[400:]):
            assert_refused(folder, "summariser.npz", damaged)
        changes = [{"bins": 7}, {"kind": "other"}, {"threshold": "high"}, {"memory": None}]
        for designs in [None, {}, {"timing": {}}, *({"timing": record["designs"]["timing"] | c} for c in changes)]:
            assert_refused(folder, "summariser.json", json.dumps(record | {"designs": designs}).encode())


@pytest.mark.slow
def test_scores_equal_scikit_learns_and_rows_keep_their_order(cli, tmp_path):
    training = write_table(tmp_path / "train.csv", timed_rows())
    assert (
        "the budget recovers" in cli("summarize", "fit", "--bins", "1,4", "--budget", 0.2, training, tmp_path / "m").out
    )
    rows = [row | {"note": "=A1"} for row in np.random.default_rng(0).permutation(timed_rows(seed=1))]
    cli(
        "summarize",
        "run",
        "--budget",
        "model",
        tmp_path / "m",
        write_table(tmp_path / "test.csv", rows),
        tmp_path / "run",
    )
    found = read_rows(tmp_path / "run" / "sentences.csv")
    assert [(row["start"], row["note"]) for row in found] == [(str(row["start"]), "'=A1") for row in rows]
    systems = scored(cli, tmp_path / "test.csv", tmp_path / "run")["systems"]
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
@pytest.mark.slow
def test_a_planted_prosodic_rule_is_recovered_on_unseen_speakers(cli, planted, tmp_path, options):
    cli("summarize", "fit", "--bins", 1, *options, planted[0], tmp_path / "m")
    figures = {}
    for flag in ("--audio", "--no-audio"):
        cli("summarize", "run", "--budget", "model", flag, tmp_path / "m", planted[1], tmp_path / "run")
        figures[flag] = scored(cli, planted[1], tmp_path / "run")["systems"]["summary"]
    assert figures["--audio"]["f"]["score"] > 0.85
    assert figures["--no-audio"]["auc"]["score"] < 0.7
    write_wav(tmp_path / "odd.wav", np.concatenate([voice(1), np.zeros(RATE), voice(1)]))
    spans = [("one", 0, 1), ("odd", 0, 1), ("odd", 1.1, 1.9), ("odd", 0.5, 2.5), ("odd", 2, 2), ("odd", 2, 2.01)]
    rows = [{"document": name, "start": a, "end": b, "speaker": "", "file": "odd.wav"} for name, a, b in spans]
    cli("summarize", "run", "--budget", 1, tmp_path / "m", write_table(tmp_path / "odd.csv", rows), tmp_path / "odd")
    assert all(0 <= float(row["score"]) <= 1 for row in read_rows(tmp_path / "odd" / "sentences.csv"))
    assert soundfile.info(tmp_path / "odd" / "odd.summary.wav").duration == pytest.approx(
        2.5
    )  # an overlap is written once


def test_plain_audio_is_cut_at_its_pauses(planted, tmp_path):
    rows = [row for row in read_rows(planted[1]) if row["document"] == "14"]
    spans = cut_at_pauses(Audio(str(planted[1].with_name("14.wav"))))
    assert len(rows) <= len(spans) <= len(rows) + 4
    assert all(min(abs(start - float(row["start"])) for start, _ in spans) < 0.3 for row in rows)
    for samples in (np.zeros(100), np.zeros(50 * RATE), voice(50)):
        spans = np.array(cut_at_pauses(Audio(str(write_wav(tmp_path / "a.wav", samples)))))
        assert 0 < np.diff(spans).min() <= np.diff(spans).max() <= 20.1


def test_noise_between_sentences_is_left_out(cli, emodb, tmp_path):
    speech = soundfile.read(emodb[0])[0]
    noise = np.random.default_rng(0).normal(0, speech.std(), 3 * RATE)
    pieces = [np.pad(piece, (0, RATE)) for piece in (speech, noise, voice(3, 440), speech)]
    source = write_wav(tmp_path / "a.wav", np.concatenate(pieces))
    assert "warning" not in cli("summarize", "run", "--budget", 1, "default", source, tmp_path / "run").err
    first, last = ([float(row["start"]), float(row["end"])] for row in read_rows(tmp_path / "run" / "sentences.csv"))
    seconds = len(speech) / RATE
    assert [*first, *last] == pytest.approx([0, seconds, seconds + 9, 2 * seconds + 9], abs=0.3)


def test_audio_without_speech_is_cut_by_energy(cli, tmp_path):
    tones = np.concatenate([np.pad(voice(0.6, 100 + 9 * n), (0, 6400)) for n in range(20)])
    source = write_wav(tmp_path / "a.wav", tones)
    assert "holds no speech" in cli("summarize", "run", "--budget", 1, "default", source, tmp_path / "run").err
    starts = [float(row["start"]) for row in read_rows(tmp_path / "run" / "sentences.csv")]
    assert starts == pytest.approx(range(20), abs=0.15)


def test_the_page_shows_what_decided(cli, browser, tmp_path):
    rows = [row | {"text": "<b>said"} for row in timed_rows(1)]
    table, run, page = write_table(tmp_path / "t.csv", rows), tmp_path / "run", browser.new_page()

    def tops(selector):
        return page.eval_on_selector_all(selector, "all => all.map(one => one.getBoundingClientRect().top)")

    for options in (["--budget", "25s"], ["--budget", "model"]):
        cli("summarize", "run", *options, "default", table, run)
        page.goto((run / "summary.html").as_uri())
        found = read_rows(run / "sentences.csv")
        lowest = min(float(row["score"]) for row in found if row["selected"] == "1")
        skipped = [row for row in found if row["selected"] == "0" and float(row["score"]) > lowest]
        (line,) = tops(".cut-off")
        assert max(tops("rect.chosen, rect.passed-over")) < line + 0.5
        assert min(tops("rect:not([class])")) > line - 0.5
        assert len(tops("rect.passed-over")) == len(skipped)
        assert page.locator("td.text").first.inner_text() == "<b>said"
        if "25s" in options:
            best = max(skipped, key=lambda row: float(row["score"]))
            earlier = [row for row in found if float(row["score"]) > float(best["score"])]
            left = 25 - sum(float(row["end"]) - float(row["start"]) for row in earlier)
            assert f"only {left:.2f} s of the budget" in page.locator("details.passed-over tr").nth(1).inner_text()
            assert f"{lowest:.3f}" in page.locator(".cut-off").inner_text()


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


@pytest.mark.slow
def test_the_shipped_model_on_amis_test_series(cli, real_data, tmp_path):
    table = tmp_path / "ami" / "test.csv"
    cli("summarize", "import-ami", "--text", real_data / "ami_annotations.tar.xz", table.parent)
    assert (
        read_rows(table.with_name("train.csv"))[2]["text"]
        == "Um well this is the kick-off meeting for our our project."
    )
    cli("summarize", "run", "--budget", "model", "default", table, tmp_path / "run")
    result = scored(cli, table, tmp_path / "run")
    assert result["documents"] == 20
    assert result["systems"]["every sentence"]["f"]["score"] == pytest.approx(0.297, abs=0.002)
    assert result["systems"]["summary"]["f"]["score"] >= 0.53
    assert result["systems"]["summary"]["auc"]["score"] >= 0.85
    cli("summarize", "run", "--budget", "20%", "default", table, tmp_path / "run")
    lead = scored(cli, table, tmp_path / "run")["lead"]
    assert all(lead[name]["score"] > 0 for name in ("time_recall", "rouge1", "rouge2"))


def test_the_default_budget_is_a_fifth_and_the_model_may_decide_instead(cli, tmp_path):
    ends = np.cumsum(np.random.default_rng(0).uniform(1, 8, 200))
    rows = [{"document": "d", "start": start + 0.3, "end": end} for start, end in zip([0, *ends], ends, strict=False)]
    table, records = write_table(tmp_path / "t.csv", rows), []
    for options in ([], ["--budget", "model"]):
        cli("summarize", "run", *options, "default", table, tmp_path / "run")
        records.append(read_json(tmp_path / "run" / "summary.json"))
    speech = sum(row["end"] - row["start"] for row in rows)
    assert 0.17 < records[0]["seconds"] / speech <= 0.2 < records[1]["seconds"] / speech
    assert records[1]["budget"] is None
