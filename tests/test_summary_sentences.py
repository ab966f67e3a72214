"""The sentences to summarise, from tables, manifests and plain audio."""

import numpy as np
import pytest
import soundfile
from sklearn.metrics import roc_auc_score
from summaries import scored, timed_rows, write_planted
from support import RATE, read_rows, voice, write_table, write_wav

from pyparaling.audio.types import Audio
from pyparaling.summarize.sentences import loud_spans, speech_spans


@pytest.fixture(scope="module")
def planted(emodb, tmp_path_factory):
    return write_planted(emodb, tmp_path_factory.mktemp("planted"))


@pytest.mark.parametrize("column", ["stop", "duration"])
def test_other_columns_give_the_end(cli, tmp_path, column):
    rows = timed_rows(1, 20)
    ends = [round(row["end"] - row["start"], 2) if column == "duration" else row["end"] for row in rows]
    others = [{"document": "d0", "start": row["start"], column: end} for row, end in zip(rows, ends, strict=True)]
    cli("summarize", "run", "--budget", 1, "default", write_table(tmp_path / "t.csv", others), tmp_path / "run")
    assert scored(cli, write_table(tmp_path / "labels.csv", rows), tmp_path / "run")["sentences"] == 20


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


def test_plain_audio_is_cut_at_its_pauses(planted, tmp_path):
    rows = [row for row in read_rows(planted[1]) if row["document"] == "14"]
    spans = speech_spans(Audio(str(planted[1].with_name("14.wav"))))
    assert len(rows) <= len(spans) <= len(rows) + 4
    assert all(min(abs(start - float(row["start"])) for start, _ in spans) < 0.3 for row in rows)
    for samples in (np.zeros(100), np.zeros(50 * RATE), voice(50)):
        spans = np.array(loud_spans(Audio(str(write_wav(tmp_path / "a.wav", samples)))))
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
