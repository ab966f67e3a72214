"""The ready classifiers, several targets in one pass, and the summary of recordings."""

import shutil

import numpy as np
import onnxruntime
import pytest
import soundfile
from support import RATE, kinds, read_json, read_rows, write_table, write_wav

import pyparaling
from pyparaling.classifier.enrolment import calm_points
from pyparaling.classifier.stored import load_classifiers
from pyparaling.embed.networks import RobustExtractor

ALL = "emotion-v1,arousal-v1,sex-v1"
EMOTIONS = ["angry", "happy", "neutral", "sad"]


@pytest.fixture(scope="module")
def call(emodb, tmp_path_factory):
    """An angry man and a sad woman take turns, each on a channel of their own."""
    turns = zip(
        *([path for path in emodb if path.name[:2] + path.name[5] == own][:3] for own in ("03W", "08T")), strict=True
    )
    sounds = [np.pad(soundfile.read(path)[0], RATE // 2) for pair in turns for path in pair]
    samples = np.concatenate([np.outer(sound, np.eye(2)[number % 2]) for number, sound in enumerate(sounds)])
    return write_wav(tmp_path_factory.mktemp("call") / "call.wav", samples)


def test_the_ready_classifiers_give_the_outputs_of_their_release(cli, emodb):
    """The probabilities of the four emotions, the arousal, and the probability of a female voice."""
    released = {
        "03a01Fa": [0.0430, 0.5755, 0.3365, 0.0450, 0.6432, 0.0664],
        "08a02Tb": [0.0410, 0.0641, 0.1742, 0.7207, 0.0775, 0.9878],
        "10a01Nb": [0.0329, 0.0877, 0.7576, 0.1219, 0.1539, 0.0015],
        "16a01Wb": [0.6676, 0.1903, 0.0595, 0.0826, 0.9383, 0.9951],
    }
    rows = read_rows(cli("predict", "--precision=float32", ALL, *(emodb[0].with_stem(key) for key in released)).out)
    columns = [*(f"emotion_p_{name}" for name in EMOTIONS), "arousal", "sex_p_female"]
    for row, expected in zip(rows, released.values(), strict=True):
        assert [float(row[name]) for name in columns] == pytest.approx(expected, abs=0.002), row["id"]


def test_the_ready_classifiers_of_emotion_move_calm_speech_towards_neutral():
    for point in calm_points(list(load_classifiers("emotion-v1,emotion-large-v1").values())):
        assert EMOTIONS[np.argmax(point.point)] == "neutral"


def test_the_ready_classifiers_name_their_classes_rightly(emodb):
    """They trained on EmoDB, so these floors catch a broken classifier, and say nothing about new speakers."""
    emotions = dict(zip("WFNT", EMOTIONS, strict=True))
    clips = [path for path in emodb[::5] if path.name[5] in emotions]
    rows = pyparaling.load_classifier(ALL).predict_table(clips)
    arousal = {}
    for code, emotion in emotions.items():
        own = [row for row, path in zip(rows, clips, strict=True) if path.name[5] == code]
        assert np.mean([row["emotion"] == emotion for row in own]) >= 0.75, emotion
        arousal[emotion] = np.mean([row["arousal"] for row in own])
    assert arousal["sad"] < arousal["neutral"] < 0.5 < arousal["happy"] < arousal["angry"]
    sexes = ["male" if path.name[:2] in ("03", "10", "11", "12", "15") else "female" for path in clips]
    assert np.mean([row["sex"] == sex for row, sex in zip(rows, sexes, strict=True)]) >= 0.95


def test_ordinary_speech_of_unseen_readers_is_mostly_neutral(real_data):
    rows = pyparaling.load_classifier(ALL).predict_table(real_data / "LibriSpeech/dev-clean", segments=True)
    emotions = np.array([row["emotion"] for row in rows])
    assert np.mean(emotions == "neutral") >= 0.7 and np.mean(emotions == "angry") <= 0.05
    assert all(0 < row["arousal"] < 1 for row in rows) and {row["sex"] for row in rows} == {"female", "male"}


def test_several_targets_give_the_answers_of_each_from_one_pass(cli, emodb, monkeypatch):
    passes, vectors = [], RobustExtractor.vectors
    monkeypatch.setattr(RobustExtractor, "vectors", lambda *arguments: passes.append(1) or vectors(*arguments))
    rows = read_rows(cli("predict", ALL, *emodb[:5]).out)
    assert len(passes) == 1
    columns = ["emotion", *(f"emotion_p_{name}" for name in EMOTIONS), "arousal", "sex", "sex_p_female", "sex_p_male"]
    assert list(rows[0]) == ["id", "file", *columns]
    for target in ("emotion", "arousal", "sex"):
        for row, alone in zip(rows, read_rows(cli("predict", f"{target}-v1", *emodb[:5]).out), strict=True):
            assert row[target] == alone["label"]
            assert all(row[f"{target}_{name}"] == cell for name, cell in alone.items() if name.startswith("p_"))


def test_a_folder_of_targets_mixes_with_ready_ones_on_other_extractors(cli, refused, tones, tmp_path, monkeypatch):
    rows = [row | {"pitch": row["label"], "take": row["file"][-5]} for row in read_rows(tones)]
    table, quick = write_table(tones.with_name("two.csv"), rows), ("--model=fbank", "--no-augment", "--no-audit")
    cli("fit", *quick, "--label-column", "pitch,take", table, tmp_path / "a,b")
    assert list(read_rows(cli("predict", tmp_path / "a,b", table).out)[0])[2:6] == [
        "pitch",
        "pitch_p_high",
        "pitch_p_low",
        "take",
    ]
    monkeypatch.chdir(tmp_path)
    shutil.copytree("a,b/pitch", "mine")
    rows = read_rows(cli("predict", "--keep-columns=pitch", "mine,arousal-v1", table).out)
    assert all(row["pitch"] == row["true_pitch"] and row["arousal"] == "" for row in rows)  # tones are no speech
    shutil.copytree("mine", "sex-v1")
    assert list(read_rows(cli("predict", "mine,sex-v1", table).out)[0])[2::3] == ["mine", "sex-v1"]
    assert "once" in refused("predict", "arousal-v1,arousal-v1", table)
    assert "emotion-v1" in refused("predict", "emotion-v9", table)
    with pytest.raises(pyparaling.InputError, match="predict_table"):
        pyparaling.load_classifier("a,b").predict([tones.with_name("s0_low0.wav")])


def test_the_summary_adds_up_the_rows_for_each_recording_and_speaker(cli, call, tmp_path):
    silence, summary = write_wav(tmp_path / "silence.wav", np.zeros(RATE)), tmp_path / "new/summary.csv"
    rows = read_rows(cli("predict", ALL, call, silence, "--each-channel", "--summary", summary).out)
    man, woman, nothing = read_rows(summary)
    for speaker in (man, woman):
        own = [row for row in rows if row["speaker"] == speaker["speaker"]]
        seconds, values = (
            [float(row["end"]) - float(row["start"]) for row in own],
            [float(row["arousal"]) for row in own],
        )
        expected = {"seconds": sum(seconds), "arousal_min": min(values), "arousal_max": max(values)}
        expected["arousal_mean"] = np.average(values, weights=seconds)
        for name in EMOTIONS:
            expected[f"emotion_share_{name}"] = np.average([row["emotion"] == name for row in own], weights=seconds)
        assert {name: float(speaker[name]) for name in expected} == pytest.approx(expected, abs=0.005)
    assert float(man["arousal_min"]) > float(woman["arousal_max"])
    assert (nothing["file"], nothing["seconds"], nothing["arousal_mean"]) == (str(silence), "0.0", "")
    cli("predict", "emotion-v1", call, "--window=3", "--hop=0.5", "--summary", summary)  # overlaps count once
    (whole,) = read_rows(summary)
    assert float(whole["seconds"]) == pytest.approx(soundfile.info(call).duration, abs=0.01)
    assert sum(float(whole[f"share_{name}"]) for name in EMOTIONS) == pytest.approx(1, abs=1e-4)


def test_the_summary_replaces_no_other_file(refused, call, tmp_path):
    table = write_table(tmp_path / "t.csv", [{"file": call, "speaker": "a", "seconds": 3}])
    before = table.read_bytes()
    assert "is not a summary" in refused("predict", "sex-v1", table, "--summary", table)
    assert table.read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("name", ["emotion-v1", "arousal-v1"])
def test_a_ready_classifier_exports(cli, emodb, tmp_path, name):
    cli("export", name, tmp_path / "model.onnx")
    samples, classifier = (
        soundfile.read(emodb[0], dtype="float32")[0],
        pyparaling.load_classifier(name, precision="float32"),
    )
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    found, speech = session.run(None, {"samples": samples[None]})
    hiss = np.random.default_rng(0).normal(0, 0.01, 2 * RATE).astype(np.float32)
    others = [session.run(None, {"samples": own[None]}) for own in (hiss, 0 * hiss, hiss[:0])]
    assert speech.item() > 0.7 and all(share.item() < 0.3 for _, share in others)
    assert name != "emotion-v1" or others[-1][0].tolist() == [[0.25] * 4]
    expected = classifier.predict_proba([emodb[0]]) if name == "emotion-v1" else classifier.predict([emodb[0]])
    np.testing.assert_allclose(found.ravel(), expected.ravel(), atol=1e-3)


def test_a_ready_classifier_knows_copies_of_its_training_clips_but_not_every_speaker_03(cli, refused, emodb, tmp_path):
    rows = []
    for path in [path for path in emodb if path.name[5] in "WT"][::16]:
        copy = write_wav(tmp_path / f"{path.stem}.flac", soundfile.read(path)[0][800:] / 2)
        rows.append({"file": copy, "speaker": path.name[:2], "label": {"W": "angry", "T": "sad"}[path.name[5]]})
    command = "score", "--no-audit", "emotion-v1", write_table(tmp_path / "t.csv", rows), tmp_path / "out"
    assert f"trained on all {len(rows)}" in refused(*command)
    # Other clips of its own training speakers: it has no way to know them, and must not call them unseen.
    others = [{"file": path, "speaker": path.name[:2], "label": "sad"} for path in emodb if path.name[5] == "L"][::8]
    write_table(tmp_path / "t.csv", [others[0] | {"label": "angry"}, *others[1:]])
    assert "whose speakers were not checked" in cli(*command).out
    results = read_json(tmp_path / "out/results.json")
    assert kinds(results) & {"seen_speakers", "unchecked_speakers"} == {"unchecked_speakers"}
    assert not results["speaker_independent"]
    assert "can be exported" in refused("export", "emotion-large-v1", tmp_path / "large.onnx")
