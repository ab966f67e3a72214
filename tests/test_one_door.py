"""Audio and tables from Python give what the same files give, in the order given. All the audio is synthetic."""

import io
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as arrow
import pytest
import soundfile
import soxr
from support import ROOT, kinds, voice, write_table, write_tones, write_wav

import pyparaling
from pyparaling import InputError

QUICK = {"model": "fbank", "augment": False, "controls": False, "audit": False, "nj": 1}


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    clips = pd.read_csv(write_table(folder / "table.csv", write_tones(folder)))
    return clips.assign(file=[str(folder / name) for name in clips["file"]])


@pytest.fixture(scope="module")
def classifier(frame, tmp_path_factory):
    return pyparaling.fit(frame, tmp_path_factory.mktemp("classifier") / "c", **QUICK)


@pytest.fixture(scope="module")
def regressor(frame, tmp_path_factory):
    """Unlike posteriors near 0 and 1, its values differ for every clip."""
    hertz = frame.assign(label=np.where(frame["label"] == "low", 110, 260) + frame.index)
    return pyparaling.fit(hertz, tmp_path_factory.mktemp("regressor") / "r", regression=True, **QUICK)


def read_already(path):
    upload = io.BytesIO(path.read_bytes())
    upload.read()
    return upload


def decoder(path):
    samples, rate = soundfile.read(path, always_2d=True)
    return SimpleNamespace(get_all_samples=lambda: SimpleNamespace(data=samples.T, sample_rate=rate))


FORMS = {
    "path": Path,
    "text": str,
    "bytes": Path.read_bytes,
    "open file": lambda path: io.BytesIO(path.read_bytes()),
    "read already": read_already,
    "floats": lambda path: soundfile.read(path)[0],
    "integers, channels first": lambda path: soundfile.read(path, dtype="int16")[0].T,
    "series": lambda path: pd.Series(soundfile.read(path, always_2d=True)[0].mean(axis=1)),
    "samples and rate": soundfile.read,
    "rate and samples": lambda path: soundfile.read(path, dtype="int32")[::-1],
    "decoded value": lambda path: dict(zip(["array", "sampling_rate"], soundfile.read(path), strict=True)),
    "encoded value": lambda path: {"bytes": path.read_bytes(), "path": "gone.wav"},
    "value of a path": lambda path: {"bytes": None, "path": str(path)},
    "decoder": decoder,
}


def labels(rows):
    return [row["label"] for row in rows]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(4))
def test_every_form_gives_the_files_answers_in_the_order_given(regressor, tmp_path, seed):
    random, paths = np.random.default_rng(seed), []
    rate = int(random.choice([8000, 16000, 22050, 48000]))
    for number in range(12):
        channels = [voice(0.3, random.uniform(100, 300), rate) for _ in range(random.integers(1, 3))]
        paths.append(write_wav(tmp_path / f"{number}.wav", np.squeeze(np.stack(channels, 1)), rate))
    expected = regressor.predict(paths)
    assert np.diff(np.sort(expected)).min() > 1e-3
    for name, form in [*FORMS.items(), ("mixed", lambda path: FORMS[random.choice(list(FORMS))](path))]:
        order = random.integers(12, size=14)  # shuffled, and with repeats
        sounds = [form(paths[number]) for number in order]
        table = pd.DataFrame({"audio": pd.Series(sounds, dtype=object), "n": range(14)}).set_axis(
            random.permutation(14)
        )
        rows = regressor.predict_table(table, sample_rate=rate, keep_columns="n", nj=1)
        assert [row["n"] for row in rows] == list(map(str, range(14))), name
        for found in (regressor.predict(sounds, rate), regressor.predict(table["audio"], rate), labels(rows)):
            np.testing.assert_allclose(found, expected[order], atol=3e-4, err_msg=name)


def test_blank_and_skipped_rows_keep_their_places(classifier, frame):
    table = frame.iloc[[5, 0, 1, 4, 3]].reset_index(drop=True)
    table.loc[1], table.loc[3, "file"] = None, "gone.wav"
    assert labels(classifier.predict_table(table, skip_bad=True)) == ["high", None, "low", None, "high"]
    assert labels(classifier.predict_table([table[:3], table[2:3]])) == ["high", None, "low", "low"]


def test_audio_in_a_frame_keeps_its_channels(classifier):
    call = {"array": np.stack([voice(0.4, 112, 8000), voice(0.4, 262, 8000)]), "sampling_rate": 8000}
    table = pd.DataFrame({"audio": [call] * 2, "channel": [1, 0]})
    assert labels(classifier.predict_table(table)) == ["high", "low"]
    assert labels(classifier.predict_table(table[["audio"]], channel=0)) == ["low", "low"]


def test_the_audit_sees_the_sample_rates_of_audio_in_a_frame(frame, tmp_path):
    rates = np.where(frame["label"] == "low", 8000, 48000)
    sounds = [soxr.resample(soundfile.read(f)[0], 16000, rate) for f, rate in zip(frame["file"], rates, strict=True)]
    table = frame.drop(columns="file").assign(audio=sounds, sampling_rate=rates)
    results = pyparaling.fit(table, tmp_path / "c", **QUICK | {"audit": True}).results_
    assert "confound" in kinds(results) and "sample rate" in str(results["warnings"])


def test_predictions_of_fit_follow_the_frame_and_its_score_does_not(frame, tmp_path):
    found = []
    for seed in range(2):
        shuffled = frame.sample(frac=1, random_state=seed)
        fitted = pyparaling.fit(shuffled, tmp_path / "c", **QUICK)
        assert [row["file"] for row in fitted.predictions_] == shuffled["file"].tolist()
        found.append(sorted(fitted.predictions_, key=lambda row: row["id"]))
    assert found[0] == found[1]


def test_other_kinds_of_tables_are_read(classifier, frame):
    part = frame.iloc[[4, 0, 3]]
    held = part.assign(file="/gone.wav", audio=[Path(file).read_bytes() for file in part["file"]])
    dataset = SimpleNamespace(column_names=list(held), to_pandas=lambda: held)
    tables = [held, dataset, arrow.Table.from_pandas(held), held.to_dict("records"), held.to_dict("list")]
    tables += [
        part.set_index("file")["label"],
        part["file"],
        held["audio"].tolist(),
        held.rename(columns={"audio": "x"}),
    ]
    for table in tables:
        assert labels(classifier.predict_table(table, nj=1)) == ["high", "low", "high"]
    named = held.assign(file=pd.array(["/gone.wav", None, None], "string"))
    assert [row["file"] for row in classifier.predict_table(named)] == ["/gone.wav", None, None]
    with pytest.raises(InputError, match=r"the data frame.row 0: damaged") as error:
        classifier.predict_table(held.assign(audio=[b"\0\1" * 99999] * 3))
    assert len(str(error.value)) < 500 and "pyparaling-" not in str(error.value)


def test_labels_may_be_named_by_numbers(frame, tmp_path):
    table = frame.assign(label=np.where(frame["label"] == "low", 0, [1, 2, 3] * 8)).rename(columns={"label": 7})
    options = {"label_column": 7, "label_map": {2: 1}, "classes": [0, np.int64(1)], "positive": 1.0}
    fitted = pyparaling.fit(table, tmp_path / "c", **options, **QUICK)
    assert fitted.classes_.tolist() == ["0", "1"] and len(fitted.predictions_) == 20
    assert fitted.results_["positive"] == "1"


STEREO = np.stack([voice(), voice()], 1)


@pytest.mark.parametrize(
    "one", [voice(), STEREO, STEREO.T, STEREO[:, :1], voice().tolist(), (16000, STEREO), (voice(), 16000), b"RIFF"]
)
def test_one_recording_without_a_list_is_named(classifier, one):
    with pytest.raises(InputError, match="put it in brackets"):
        classifier.predict(one, 16000)


class AsyncUpload:
    async def read(self, size=-1):
        return b""


UNREADABLE = [None, 3, 2.5, object(), {"x": 1}, {"array": None}, [[0.1, [0.2]], [0.3]], np.zeros((2, 3, 4, 5)), [None]]
UNREADABLE += [io.StringIO("x"), AsyncUpload(), np.ones(99, complex), np.ones(99, bool), {1, 2}, ("a", 1), [], ""]


@pytest.mark.parametrize("thing", UNREADABLE, ids=lambda thing: type(thing).__name__)
def test_whatever_cannot_be_read_is_an_input_error(classifier, thing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls = [
        lambda: classifier.predict(thing, 16000),
        lambda: classifier.predict([thing], 16000),
        lambda: classifier.segments(thing, 16000),
        lambda: classifier.predict_table(thing),
        lambda: classifier.predict_table([thing, thing]),
        lambda: classifier.predict_table({"audio": [thing]}, sample_rate=16000),
        lambda: pyparaling.fit(thing, "out", **QUICK),
    ]
    for call in calls:
        with pytest.raises(InputError):
            call()


def test_one_upload_may_be_read_again_and_by_several_threads(tmp_path):
    path, model = write_wav(tmp_path / "a.wav", voice(3)), pyparaling.load_model("fbank")
    with path.open("rb") as upload:
        upload.read(4)
        np.testing.assert_array_equal(model.embed_all([upload] * 70), model.embed_all([path] * 70))


def test_a_wrong_sample_rate_gets_a_warning(emodb):
    slow = [0.8 * soxr.resample(soundfile.read(path)[0], 16000, 44100) for path in emodb[::18]]
    with pytest.warns(UserWarning, match="check their sample rate"):
        pyparaling.load_classifier("sex-v1").predict(slow, 16000)


def test_a_pickled_transformer_refuses_a_replaced_model(frame, tmp_path):
    fixtures, files = ROOT / "tests" / "fixtures", frame["file"][:2]
    shutil.copytree(fixtures / "fbc838e" / "hybrid", tmp_path / "model")
    stored = pickle.dumps(pyparaling.Embedder(tmp_path / "model").fit(files))
    assert len(pickle.loads(stored).transform(files)) == 2
    shutil.rmtree(tmp_path / "model")
    shutil.copytree(fixtures / "v1" / "hybrid", tmp_path / "model")
    with pytest.raises(InputError, match="another model"):
        pickle.loads(stored).transform(files)
