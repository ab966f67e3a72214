"""Data frames, Hugging Face's audio values, pickling and progress."""

import io
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import soundfile
from support import read_json

import pyparaling
from pyparaling.runtime.jobs import progress_bar

QUICK = {"model": "fbank", "augment": False, "controls": False, "audit": False}


@pytest.fixture
def frame(tones, monkeypatch):
    monkeypatch.chdir(tones.parent)
    return pd.read_csv(tones)


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def test_a_data_frame_gives_what_its_table_gives(frame, tones, tmp_path):
    ours, theirs = pyparaling.fit(frame, tmp_path / "a", **QUICK), pyparaling.fit(tones, tmp_path / "b", **QUICK)
    assert ours.results_ == read_json(tmp_path / "a/results.json") and ours.results_["uar"] == theirs.results_["uar"]
    assert [row["id"] + ".wav" for row in ours.predictions_] == frame["file"].tolist()
    assert by_id(ours.predictions_) == theirs.predictions_
    written = pd.read_csv(tmp_path / "a/predictions.csv")
    pd.testing.assert_frame_equal(pd.DataFrame(ours.predictions_), written)
    assert ours.predict_table(frame) == ours.predict_table(frame.set_index("file"))
    assert by_id(ours.predict_table(frame)) == ours.predict_table(tones)
    assert pyparaling.load_classifier("sex-v1").results_ is None


def test_missing_cells_numbers_and_times_are_read_as_they_are_meant(frame, tmp_path):
    frame["label"] = (frame["label"] == "high").astype(float).where(frame.index > 1)
    frame["speaker"] = frame["speaker"].astype("category")
    frame["note"] = pd.array(["=1+1", None] * 12, dtype="string")
    frame["start"], frame["end"] = pd.Timedelta(0), pd.to_timedelta([0.3, None] * 12, unit="s")
    classifier = pyparaling.fit(frame, tmp_path / "c", keep_columns=["note", "end"], **QUICK)
    assert classifier.classes_.tolist() == ["0", "1"] and classifier.results_["data"]["unlabelled"] == 2
    assert {row["note"] for row in classifier.predictions_} == {"=1+1", None}
    assert {row["end"] for row in classifier.predict_table(frame, window=1)} == {0.3, 0.4}
    for bad, cause in ((frame.drop(columns="file"), "no row names the column file"), (frame[:0], "holds no clips")):
        with pytest.raises(pyparaling.InputError, match=f"the data frame: {cause}"):
            classifier.predict_table(bad)


def test_hugging_face_audio_values_are_sounds_and_cells(frame, tmp_path):
    classifier, (samples, rate) = pyparaling.fit(frame, tmp_path / "c", **QUICK), soundfile.read("s0_high0.wav")
    decoder = SimpleNamespace(get_all_samples=lambda: SimpleNamespace(data=samples[None], sample_rate=rate))
    with open("s0_high0.wav", "rb") as file:
        values = [
            {"array": samples, "sampling_rate": rate, "path": "gone.wav"},
            {"bytes": file.read(), "path": "gone.wav"},
        ]
    values += [{"bytes": None, "path": "s0_high0.wav"}, decoder]
    expected = classifier.predict_proba(["s0_high0.wav"] * 4)
    np.testing.assert_allclose(classifier.predict_proba(values, sample_rate=8000), expected, atol=1e-5)
    rows = classifier.predict_table(pd.DataFrame({"audio": values, "n": range(4)}), keep_columns=["n"])
    assert [row["id"] + row["n"] for row in rows] == ["00", "11", "22", "33"] and {row["label"] for row in rows} == {
        "high"
    }
    with pytest.raises(pyparaling.InputError, match="one recording"):
        classifier.predict(values[0])


@pytest.mark.slow
def test_a_classifier_works_in_another_process(emodb):
    classifier = pyparaling.load_classifier("emotion-v1")
    assert len(pickle.dumps(classifier)) < 1e6  # the network travels by its name
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        found = pool.submit(classifier.predict_proba, emodb[:2]).result()
    np.testing.assert_allclose(found, classifier.predict_proba(emodb[:2]), atol=1e-6)


@pytest.mark.parametrize(("module", "is_shown"), [("ipykernel.iostream", True), ("logging", False)])
def test_progress_shows_in_a_notebook_but_not_in_a_log(monkeypatch, module, is_shown):
    monkeypatch.setattr(sys, "stderr", type("OutStream", (io.StringIO,), {"__module__": module})())
    with progress_bar("work", 2) as bar:
        assert bar.disable != is_shown
