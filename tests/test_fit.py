"""`fit` and `predict`."""

import os
import shutil

import numpy as np
import pytest
from support import COMMAND, ROOT, read_json, read_rows, shell, voice, write_table, write_wav

import pyparaling
from pyparaling import InputError
from pyparaling.audio.types import AudioError
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data import validation
from pyparaling.data.loading import load_data
from pyparaling.embed.extractor import Runtime
from pyparaling.embed.models import load_extractor
from pyparaling.runtime.jobs import Jobs
from pyparaling.scoring.model import class_pairs, posteriors
from pyparaling.scoring.selection import fit_sigmoids
from pyparaling.settings.common import DataOptions
from pyparaling.stages.audio_pass import hear
from pyparaling.stages.systems import NamedExtractor


@pytest.mark.slow
def test_a_classifier_labels_an_unseen_emodb_speaker_alike_at_any_precision(cli, emodb, tmp_path):
    rows = [{"file": path, "speaker": path.name[:2], "label": path.name[5]} for path in emodb if path.name[5] in "WTN"]
    train = write_table(tmp_path / "train.csv", [row for row in rows if row["speaker"] < "12"])
    test = write_table(tmp_path / "test.csv", [row for row in rows if row["speaker"] == "14"])
    cli("fit", "--no-controls", train, tmp_path / "c")
    assert read_json(tmp_path / "c" / "results.json")["uar"] > 80
    found = [read_rows(cli("predict", "--precision", own, tmp_path / "c", test).out) for own in ("auto", "float32")]
    assert np.mean([row["label"] == row["id"][-2] for row in found[0]]) > 0.8
    assert [row["label"] for row in found[0]] == [row["label"] for row in found[1]]
    shares = np.array([[float(row[f"p_{label}"]) for label in "NTW"] for row in found[0]])
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-4)
    assert ["NTW"[best] for best in shares.argmax(axis=1)] == [row["label"] for row in found[0]]


@pytest.mark.slow
def test_a_timeline_follows_a_long_recording(cli, tones, tmp_path):
    cli("fit", tones, tmp_path / "c")
    assert [system["role"] for system in read_json(tmp_path / "c" / "results.json")["systems"]] == [
        "candidate",
        *["control"] * 2,
    ]
    long = write_wav(tmp_path / "long.wav", np.concatenate([voice(3, 115), voice(3.1, 265)]))
    assert "--timeline" in cli("predict", tmp_path / "c", long).err
    rows = read_rows(cli("predict", "--window", 1, "--hop", 1, tmp_path / "c", long).out)
    assert [row["label"] for row in rows] == ["low"] * 3 + ["high"] * 4
    assert (rows[-1]["start"], rows[-1]["end"]) == ("5.1", "6.1")


@pytest.mark.slow
def test_labels_are_printed_as_utf8_in_any_locale(cli, tones, tmp_path):
    write_table(tones, [row | {"label": row["label"] + "é"} for row in read_rows(tones)])
    cli("fit", "--model", "fbank", tones, tmp_path / "c")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "lowé" in shell(*COMMAND, "predict", tmp_path / "c", tones, env=ascii_only, encoding="utf-8").out


def test_a_regressor_predicts_numbers(cli, tones, tmp_path):
    table = write_table(tones, [row | {"label": 20 + 40 * (row["label"] == "high")} for row in read_rows(tones)])
    cli("fit", "--regression", "--model", "fbank", table, tmp_path / "c")
    (row,) = read_rows(cli("predict", tmp_path / "c", write_wav(tmp_path / "new.wav", voice(0.4, 266))).out)
    assert float(row["label"]) == pytest.approx(60, abs=10)


@pytest.mark.slow
def test_a_classifier_travels_alone_and_refuses_other_vectors(cli, refused, tones, tmp_path):
    model = shutil.copytree(ROOT / "tests" / "fixtures" / "v1" / "hybrid", tmp_path / "own")
    cli("fit", "--no-controls", "--model", model, tones, tmp_path / "c")
    cli("embed", "--precision", "float32", "--model", model, tones, tmp_path / "same")
    cli("embed", "--model", f"untrained:{model}", tones, tmp_path / "other")
    shutil.rmtree(model)
    moved = (tmp_path / "c").rename(tmp_path / "moved")
    assert cli("predict", moved, tones).out == cli("predict", "--vectors", tmp_path / "same", moved, tones).out
    assert "another model" in refused("predict", "--vectors", tmp_path / "other", moved, tones)
    assert "another model" in refused("predict", "--model", "hybrid-v1", moved, tones)


def test_posteriors_are_calibrated_under_equal_priors():
    random = np.random.default_rng(0)
    targets = (random.random(20_000) < 0.1).astype(float)
    outputs = random.normal(1 - 2 * targets, 1)[:, None]
    found = posteriors(np.array([[-1.0], [0], [0.5]]), fit_sigmoids(outputs, targets, np.arange(20_000) % 100, 2), 2)[
        :, 0
    ]
    np.testing.assert_allclose(found, 1 / (1 + np.exp(-2 * np.array([-1, 0, 0.5]))), atol=0.02)  # Bayes' rule


def test_a_class_whose_held_out_speakers_were_missed_can_still_be_predicted():
    """One class rests on four speakers, and in the inner folds its pairs happened to separate nothing."""
    random, targets = np.random.default_rng(0), np.repeat(np.arange(4), 100)
    ideal = np.array([(targets == first) * 1.0 - (targets == second) for first, second in class_pairs(4)]).T
    held_out = random.normal(ideal * (class_pairs(4)[:, 0] > 0), 0.5)
    speakers = np.where(targets == 0, np.arange(400) // 25, 4 + np.arange(400) // 10)
    predicted = posteriors(random.normal(ideal, 0.5), fit_sigmoids(held_out, targets, speakers, 4), 4).argmax(axis=1)
    assert (predicted[:100] == 0).mean() > 0.85


@pytest.mark.slow
def test_fits_rule_keeps_its_lead_on_emodb_in_two_folds(cli, emodb, tmp_path):
    rows = [{"file": p, "speaker": p.name[:2], "label": p.name[5], "fold": p.name < "12"} for p in emodb]
    cli("fit", "--no-augment", "--no-controls", write_table(tmp_path / "t.csv", rows), tmp_path / "c")
    assert read_json(tmp_path / "c" / "results.json")["uar"] > 87.5  # the vote scores 81.7
    assert "highest calibrated posterior" in (tmp_path / "c" / "report.html").read_text("utf-8")


def test_fit_opens_each_file_once_to_validate_it(cli, tones, tmp_path, monkeypatch):
    probed, probe = [], validation.probe_in_turn()
    monkeypatch.setattr(validation, "probe_in_turn", lambda: lambda audio: probed.append(audio) or probe(audio))
    cli("fit", "--no-augment", "--model", ROOT / "tests/fixtures/v1/hybrid", tones, tmp_path / "c")
    assert len(probed) == len(set(probed)) == 24


def test_a_damaged_or_mixed_classifier_is_refused(refused, tones, tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/v1/classifier", tmp_path / "c")
    stored, arrays = StoredClassifier.load(folder), (folder / "classifier.npz").read_bytes()
    (folder / "classifier.npz").write_bytes(arrays[:200] + bytes(200) + arrays[400:])
    assert "classifier.npz" in refused("predict", folder, tones)
    for classes, sign in ((["a", "b", "c", "d", "e"], 1), (stored.classes, -1)):
        other = StoredClassifier(stored.record | {"classes": classes}, stored.model, folder)
        other.model.bias[:] *= sign
        other.save()
        (folder / "classifier.npz").write_bytes(arrays)
        with pytest.raises(InputError, match="of another classifier"):
            StoredClassifier.load(folder)


def test_predict_table_gives_the_rows_of_the_command(cli, tones, tmp_path):
    classifier = pyparaling.fit(tones, tmp_path / "c", model="fbank", augment=False, audit=False)
    for flags, options in (
        (["--keep-columns", "speaker, label"], {"keep_columns": "speaker, label"}),
        (["--window", 0.2], {"window": 0.2}),
    ):
        rows = [{name: str(cell) for name, cell in row.items()} for row in classifier.predict_table(tones, **options)]
        assert rows == read_rows(cli("predict", *flags, tmp_path / "c", tones).out)
    with pytest.raises(InputError, match="there is no option windows"):
        classifier.predict_table(tones, windows=1)


def hear_tones(tones, scratch):
    audio, fbank = (
        validation.validate_audio(load_data(tones, DataOptions()), False, 1),
        load_extractor("fbank", Runtime()),
    )
    embeddings = [NamedExtractor(name, "control", fbank, fbank.recommended) for name in "ab"]
    heard = hear(audio, embeddings, True, scratch, Jobs(1))
    return heard, heard.systems[0].read([clip.key for clip in audio.clips], fbank.recommended)


def test_the_audio_pass_decodes_each_clip_once(tones, tmp_path, monkeypatch):
    decoded, read = [], validation.read_blocks
    monkeypatch.setattr(validation, "read_blocks", lambda audio: decoded.append(audio) or read(audio))
    heard, _ = hear_tones(tones, tmp_path)
    assert len(decoded) == len(set(decoded)) == len(heard.landmarks) == len(heard.measurements) == 24
    assert len(heard.systems) == 2


def test_a_resumed_audio_pass_keeps_no_vector_of_a_clip_that_failed(tones, tmp_path, monkeypatch):
    def unreachable(audio):
        raise AudioError("the disk is not mounted")

    with monkeypatch.context() as patch:
        patch.setattr(validation, "read_blocks", unreachable)
        assert not hear_tones(tones, tmp_path)[0].measurements
    np.testing.assert_array_equal(hear_tones(tones, tmp_path)[1], hear_tones(tones, tones.parent)[1])


def test_an_up_to_date_evaluate_runs_no_piped_command(cli, tones, tmp_path):
    rows, data, runs = read_rows(tones), tmp_path / "data", tmp_path / "runs"
    data.mkdir()
    for row in rows:
        row["command"] = f"echo >> {runs}; cat {tones.parent / row['file']} |"
    for name, column in (("wav.scp", "command"), ("utt2spk", "speaker"), ("utt2label", "label")):
        (data / name).write_text("".join(sorted(f"{row['file'].removesuffix('.wav')} {row[column]}\n" for row in rows)))
    cli("embed", "--model", "fbank", tones, tmp_path / "vectors")
    command = "evaluate", "--allow-pipes", "--no-audit", data, tmp_path / "vectors", tmp_path / "out"
    cli(*command)
    runs.unlink()
    assert "is up to date" in cli(*command).err
    assert not runs.exists()
