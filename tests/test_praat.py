"""`measure` and the extractor `praat`, against plain calls of Praat and on synthetic sounds whose values are known."""

import csv
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.signal
import soundfile
import soxr
from plain_praat import by_praat
from support import RATE, voice, write_table, write_wav

from pyparaling.embed.vectors import open_vectors
from pyparaling.features import praat
from pyparaling.features.praat import PraatMeasures, measure_with_praat
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.workers import in_worker

PHRASE = np.tile(voice(0.2) * scipy.signal.windows.tukey(3200, 0.8), 4)
TWO_PHRASES = np.concatenate([PHRASE, np.zeros(RATE), PHRASE])


def rows_of(result):
    return list(csv.DictReader(result.out.splitlines()))


def numbers(row):
    return {name: float(row[name] or "nan") for name in PraatMeasures._fields}


def test_the_values_are_those_of_plain_calls_at_the_audios_own_rate(cli, emodb, tmp_path):
    first, second = (soundfile.read(path)[0] for path in emodb[:2])
    paused = soxr.resample(0.5 * np.concatenate([first, np.zeros(RATE // 2), second[:RATE]]), RATE, 22050)
    paths = [emodb[3], write_wav(tmp_path / "paused.wav", paused, 22050)]
    rows = rows_of(cli("measure", *paths))
    assert list(rows[0]) == ["id", "file", *by_praat(paths[0])] and rows[1]["pause_count"] == "1"
    for row, path in zip(rows, paths, strict=True):
        assert numbers(row) == pytest.approx(by_praat(path), abs=1e-5, nan_ok=True)


def test_a_vowel_has_no_rate_and_silence_has_no_measures(cli, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.003, RATE)
    sounds = {
        "vowel": np.pad(voice(0.6), 4000),
        "cut": voice(0.5),
        "zeros": 0 * noise,
        "room": noise,
        "short": voice(0.05),
    }
    table = [{"file": write_wav(tmp_path / f"{name}.wav", own), "kind": name} for name, own in sounds.items()]
    rows = rows_of(cli("measure", "--keep-columns", "kind", write_table(tmp_path / "t.csv", table)))
    filled = {row["kind"]: [name for name in PraatMeasures._fields if row[name]] for row in rows}
    of_voice = list(PraatMeasures._fields[:8])
    assert filled == {"vowel": of_voice, "cut": of_voice, "zeros": [], "room": [], "short": []}
    assert float(rows[0]["f0_mean"]) == pytest.approx(150, abs=1)


@pytest.mark.parametrize("noise", [0, 0.015])
def test_pauses_are_counted_and_leave_cpps_alone(noise):
    def measured(samples):
        return measure_with_praat([samples + np.random.default_rng(0).normal(0, noise, len(samples))], RATE)

    paused, fluent = measured(np.pad(TWO_PHRASES, RATE)), measured(np.pad(np.tile(PHRASE, 2), RATE // 4))
    assert (paused.pause_count, fluent.pause_count) == (1, 0) and paused.pause_mean == pytest.approx(1, abs=0.1)
    assert (paused.speech_rate, fluent.speech_rate) == pytest.approx((8 / 2.6, 8 / 1.6), rel=0.05)
    assert paused.cpps == pytest.approx(fluent.cpps, abs=0.3)


def test_a_long_clip_is_measured_in_pieces(monkeypatch):
    piece = np.pad(TWO_PHRASES, (0, 3 * RATE - len(TWO_PHRASES)))
    whole = measure_with_praat([piece], RATE)
    monkeypatch.setattr(praat, "_PIECE_SECONDS", 3)
    assert measure_with_praat([piece, 0 * piece, piece], RATE) == pytest.approx(whole._replace(pause_count=2))


def test_any_waveform_gives_numbers_or_nan():
    random = np.random.default_rng(0)
    for rate in (4000, 8000, 44100):
        for length in (0, 1, int(0.15 * rate), int(0.2 * rate)):
            noise, click = random.normal(size=length), 1.0 * (np.arange(length) == length // 2)
            for samples in (noise, np.cumsum(noise), click, voice(length / rate, 590, rate)):
                assert not np.isinf(measure_with_praat([samples], rate)).any()


def test_bad_audio_is_refused_or_keeps_an_empty_row(cli, refused, tmp_path):
    write_wav(tmp_path / "good.wav")
    write_wav(tmp_path / "nan.wav", np.full(RATE, np.nan), subtype="FLOAT")
    assert "--skip-bad" in refused("measure", tmp_path)
    rows = rows_of(cli("measure", "--skip-bad", tmp_path))
    assert [(row["id"], bool(row["hnr"])) for row in rows] == [("good", True), ("nan", False)]


def test_a_low_sample_rate_is_kept_without_a_warning(cli, tmp_path):
    result = cli("measure", write_wav(tmp_path / "phone.wav", rate=8000))
    assert not result.err and float(rows_of(result)[0]["f0_mean"]) == pytest.approx(150, abs=1)


def test_the_missing_extra_is_named(refused, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    path = write_wav(tmp_path / "a.wav")
    assert "[prosody]" in refused("measure", path)
    assert "[prosody]" in refused("embed", "--model", "praat", path, tmp_path / "out")


def test_the_extractor_has_the_same_measures_as_named_columns(cli, tmp_path):
    write_wav(tmp_path / "audio/phrases.wav", TWO_PHRASES)
    write_wav(tmp_path / "audio/vowel.wav")
    cli("embed", "--model", "praat", tmp_path / "audio", tmp_path / "out")
    vectors, rows = open_vectors(tmp_path / "out"), rows_of(cli("measure", tmp_path / "audio"))
    assert vectors.columns == list(PraatMeasures._fields)
    expected = np.nan_to_num([list(numbers(row).values()) for row in rows])
    assert vectors.matrix(["phrases", "vowel"]) == pytest.approx(expected, abs=1e-3)


def test_workers_are_reused_and_outlive_errors():
    assert in_worker(os.getpid) == in_worker(os.getpid) != os.getpid()
    with pytest.raises(ZeroDivisionError):
        in_worker(divmod, 1, 0)
    with pytest.raises(InputError, match="has died"):
        in_worker(os._exit, 1)
    assert in_worker(os.write, 1, b"noise") == 5


def test_threads_have_a_worker_each(tmp_path):
    """Opening one end of a named pipe waits for the other, so these two calls return only if they overlap."""
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(2) as pool:
        ends = [pool.submit(in_worker, os.open, pipe, mode) for mode in (os.O_RDONLY, os.O_WRONLY)]
        assert all(end.result() > 2 for end in ends)
