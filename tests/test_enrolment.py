"""`--enrol`. The ready classifiers trained on EmoDB, so these tests check the mechanism, and egs/ready the gain."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from scipy.special import expit, logit, softmax
from support import RATE, ROOT, kinds, read_json, read_rows, write_scored, write_table, write_wav

import pyparaling

EMOTIONS = ["angry", "happy", "neutral", "sad"]
SHIPPED = ROOT / "pyparaling/models"


def posteriors(rows, prefix="p_"):
    return np.array([[float(row[prefix + name]) for name in EMOTIONS] for row in rows])


def by_formula(plain, calm, folder=SHIPPED / "emotion-v1"):
    """As the README of egs/ready gives it."""
    stored = read_json(folder / "classifier.json")["enrolment"]
    shift = len(calm) / (len(calm) + 2) * (stored["point"] - np.log(calm).mean(axis=0))
    return softmax(stored["sharpness"] * (np.log(plain) + shift), axis=1)


def listed(paths, **columns):
    return [{"file": path, "speaker": path.name[:2], **columns} for path in paths]


@pytest.fixture(scope="module")
def speech(emodb):
    """The shortest clips of a speaker and an emotion, by their codes, such as 03N."""
    clips = sorted(emodb, key=lambda path: path.stat().st_size)
    return lambda code, count=1: [path for path in clips if path.name[:2] + path.name[5] == code][:count]


@pytest.fixture(scope="module")
def ready():
    return pyparaling.load_classifier("emotion-v1", precision="float32")


def joined(paths, channels=None):
    """With a second between the clips. Gives their times too."""
    sounds = [np.pad(soundfile.read(path)[0], RATE // 2) for path in paths]
    ends = np.cumsum(list(map(len, sounds))) / RATE
    sounds = [np.outer(own, np.eye(2)[n]) for own, n in zip(sounds, channels, strict=True)] if channels else sounds
    return np.concatenate(sounds), list(zip([0, *ends[:-1]], ends, strict=True))


def test_each_speaker_gets_one_shift_and_the_others_none(cli, speech, tmp_path):
    calm, tested = speech("03N", 3) + speech("08N"), speech("03W") + speech("03T") + speech("08F") + speech("09F")
    # Only the neutral rows of a labelled table are calm speech.
    rows = listed(calm, label="neutral") + listed(speech("03F"), label="happy") + listed(speech("09W"), label="")
    enrol, table = write_table(tmp_path / "calm.csv", rows), write_table(tmp_path / "t.csv", listed(tested))
    command = "predict", "--precision=float32", "emotion-v1,arousal-v1,sex-v1"
    said = cli(*command, "--enrol", enrol, table)
    found, plain = {row["file"]: row for row in read_rows(said.out)}, read_rows(cli(*command, *calm, *tested).out)
    found, before = [found[str(path)] for path in tested], posteriors(plain, "emotion_p_")
    expected = [*by_formula(before[4:6], before[:3]), *by_formula(before[6:7], before[3:4])]
    np.testing.assert_allclose(posteriors(found[:3], "emotion_p_"), expected, atol=1e-3)
    assert [row["emotion"] for row in found[:3]] == [EMOTIONS[own.argmax()] for own in expected]
    stored, odds = read_json(SHIPPED / "arousal-v1/classifier.json")["enrolment"], [float(r["arousal"]) for r in plain]
    shift = 3 / 5 * (stored["point"][0] - stored["point"][1] - logit(odds[:3]).mean())
    assert float(found[0]["arousal"]) == pytest.approx(expit(stored["sharpness"] * (logit(odds[4]) + shift)), abs=1e-3)
    np.testing.assert_allclose(posteriors(found[3:], "emotion_p_"), before[7:], atol=1e-5)
    assert [float(row["sex_p_male"]) for row in found] == pytest.approx(
        [float(row["sex_p_male"]) for row in plain[4:]], abs=1e-5
    )
    assert "03 (3), 08 (1)" in said.err and "without calm speech: 09" in said.err and "answers of sex-v1" in said.err


def test_python_enrols_in_every_method(ready, speech):
    calm, (path,) = speech("03N", 2), speech("03F")
    samples, calm_posteriors = soundfile.read(path)[0], ready.predict_proba(calm)
    arrays = [soundfile.read(own)[0] for own in calm]
    expected = by_formula(ready.predict_proba([path]), calm_posteriors)
    np.testing.assert_allclose(ready.predict_proba([samples], RATE, enrol=arrays), expected, atol=1e-4)
    with pytest.warns(UserWarning, match="no speech"):
        assert ready.predict([path, np.zeros(RATE)], RATE, enrol=calm).tolist() == [EMOTIONS[expected.argmax()], ""]
    for data, enrol in ((path, calm), (listed([path]), listed(calm)), ([samples], arrays)):
        rows = ready.predict_table(data, enrol=enrol, sample_rate=RATE)
        np.testing.assert_allclose(posteriors(rows), expected, atol=1e-4)
    for call in (lambda **own: ready.segments(path, **own), lambda **own: ready.stream([samples], RATE, **own)):
        plain, found = ([list(part.posteriors.values()) for part in call(**own)] for own in ({}, {"enrol": calm}))
        np.testing.assert_allclose(found, by_formula(plain, calm_posteriors), atol=1e-4)
    with pytest.raises(pyparaling.InputError, match="brackets"):
        ready.predict([path], enrol=calm[0])


def test_a_long_calm_recording_counts_as_its_segments(ready, speech):
    samples, tested = joined(speech("03N", 5))[0], speech("03F")
    calm = [list(part.posteriors.values()) for part in ready.segments(samples, RATE)]
    assert len(samples) > 10 * RATE and len(calm) == 5
    expected = by_formula(ready.predict_proba(tested), calm)
    np.testing.assert_allclose(ready.predict_proba(tested, RATE, enrol=[samples]), expected, atol=1e-4)


def test_a_role_is_enrolled_in_its_own_recording_and_a_name_in_all(ready, speech, tmp_path):
    samples, times = joined(speech("03N") + speech("08F") + speech("03F"), [0, 1, 0])
    calls = [write_wav(tmp_path / name, samples) for name in ("a.wav", "b.wav")]

    def changed(enrol, **options):
        plain, found = (ready.predict_table(calls, **options, enrol=own) for own in (None, enrol))
        differs = np.abs(posteriors(plain) - posteriors(found)).max(axis=1) > 1e-4
        return {(row["file"][-5], row["speaker"]) for row, own in zip(found, differs, strict=True) if own}

    def turns(*names):
        lines = [
            f"SPEAKER {call.stem} 1 {start} {end - start} <NA> <NA> {name} <NA> <NA>\n"
            for call in calls
            for (start, end), name in zip(times[1:], names, strict=True)
        ]
        (tmp_path / "turns.rttm").write_text("".join(lines))
        return tmp_path / "turns.rttm"

    segment = {"file": calls[0], "start": times[0][0], "end": times[0][1]}
    assert changed([segment | {"speaker": "channel0"}], each_channel=True) == {("a", "channel0")}
    whole = [{"file": speech("03N")[0], "speaker": "channel0"}]
    assert changed(whole, each_channel=True) == {("a", "channel0"), ("b", "channel0")}
    assert changed([segment | {"speaker": "SPEAKER_01"}], rttm=turns("SPEAKER_00", "SPEAKER_01")) == {
        ("a", "SPEAKER_01")
    }
    assert changed([segment | {"speaker": "jan"}], rttm=turns("eva", "jan")) == {("a", "jan"), ("b", "jan")}


def test_channels_and_windows_hear_the_right_calm_speech(ready, speech, tmp_path):
    sounds = [soundfile.read(path)[0][:RATE] for path in speech("03N") + speech("08N")]
    calm, alone = write_wav(tmp_path / "calm.wav", np.column_stack(sounds)), ready.predict_proba(sounds, RATE)
    samples = joined(speech("08F"), [1])[0]
    samples[:, 0] = 0.05 * np.sin(np.arange(len(samples)) / 9)  # a hum, which is no speech
    call = write_wav(tmp_path / "call.wav", samples)
    for options in ({"each_channel": True}, {"channel": 1, "window": 2}):
        plain, found = (posteriors(ready.predict_table(call, **options, enrol=own)) for own in (None, calm))
        np.testing.assert_allclose(found, by_formula(plain, alone[1:]), atol=1e-3)
    rows = ready.predict_table(call, channel=1, segments=True)
    again = ready.predict_table(write_table(tmp_path / "rows.csv", rows))  # the table reads that channel again
    assert list(rows[0])[-1] == "channel"
    np.testing.assert_allclose(posteriors(again), posteriors(rows), atol=1e-3)


def test_stored_vectors_and_named_columns_give_the_same_answers(cli, speech, tmp_path):
    rows = [{"file": path, "who": "03", "mood": "sad"} for path in speech("03T")]
    table, calm = write_table(tmp_path / "t.csv", rows), write_table(tmp_path / "calm.csv", listed(speech("03N")))
    cli("embed", "--model=compact-v3", table, tmp_path / "vectors")
    command = "predict", "--speaker-column=who", "--label-column=mood", "--enrol", calm, "emotion-v1", table
    heard, stored = (
        posteriors(read_rows(cli(*command, *own).out)) for own in ((), ("--vectors", tmp_path / "vectors"))
    )
    np.testing.assert_allclose(stored, heard, atol=1e-4)


def test_unusable_enrolment_is_refused_in_one_line(refused, speech, tmp_path):
    table, calm = write_table(tmp_path / "t.csv", listed(speech("03F") + speech("10F"))), speech("03N") + speech("10N")

    def error(rows, classifier="emotion-v1"):
        enrol = write_table(tmp_path / "calm.csv", rows) if isinstance(rows, list) else rows
        return refused("predict", "--enrol", enrol, classifier, table)

    assert "'3', and the data has '03'" in error([{"file": calm[0], "speaker": "3"}, *listed(calm[1:])])
    assert "calm speech of 08, but the data has only 03, 10" in error(listed(speech("08N")))
    assert "columns file and speaker" in error(calm[0])
    for path in calm:
        write_wav(tmp_path / "folder" / path.name[:2] / path.name, soundfile.read(path)[0])
    assert "several folders" in error(tmp_path / "folder")
    assert "no clip labelled neutral" in error(listed(calm, label="sad"))
    assert "--label-column mood" in error(listed(calm, mood="neutral") + listed(speech("03W"), mood="angry"))
    assert "no speech" in error(listed([write_wav(tmp_path / "03.wav", np.zeros(RATE))]))
    assert "03gone.wav" in error(listed([*calm, tmp_path / "03gone.wav"]))
    assert "sex-v1 has none" in error(listed(calm), "sex-v1")
    record = read_json(shutil.copytree(SHIPPED / "emotion-v1", tmp_path / "old") / "classifier.json")
    plain = {key: value for key, value in record.items() if key != "enrolment"}
    damages = [{"enrolment": own} for own in (None, {"point": [0, 1]}, {"point": [0] * 4, "sharpness": "2"})]
    for change, cause in (
        ({}, "fit it again"),
        ({"scale": "speaker"}, "--scale"),
        *((own, "damaged") for own in damages),
    ):
        (tmp_path / "old/classifier.json").write_text(json.dumps(plain | change))
        assert cause in error(listed(calm), tmp_path / "old")


def test_score_gives_the_answers_of_predict_and_leaves_out_the_calm_clips(cli, refused, emodb, tmp_path):
    """The ready classifiers did not train on boredom, fear and disgust, which stand in for its classes here."""
    rows = []
    for speaker in ("08", "09", "13"):
        for code, label in (("L", "neutral"), ("A", "happy"), ("E", "sad")):
            rows += listed([path for path in emodb if path.name[:2] + path.name[5] == speaker + code][:2], label=label)
    table, copy = write_table(tmp_path / "t.csv", rows), shutil.copy(rows[0]["file"], tmp_path / "08copy.wav")
    calm, out = write_table(tmp_path / "calm.csv", listed([copy, rows[4]["file"]])), tmp_path / "out"
    command = "score", "--no-audit", "--enrol", calm, "emotion-v1", table, out
    assert "after the enrolment of 2 speaker(s)" in cli(*command).out
    results, scored = read_json(out / "results.json"), read_rows(out / "predictions.csv")
    assert results["enrolment"] == {"enrolled": {"08": 1, "09": 1}, "not_enrolled": ["13"]}
    assert "not_enrolled" in kinds(results) and "08 (1), 09 (1)" in (out / "report.html").read_text("utf-8")
    predicted = {row["id"]: row for row in read_rows(cli("predict", "--enrol", calm, "emotion-v1", table).out)}
    assert [key[-7:] for key in sorted(predicted.keys() - {row["id"] for row in scored})] == [
        rows[number]["file"].stem for number in (0, 4)
    ]
    np.testing.assert_allclose(posteriors(scored), posteriors(predicted[row["id"]] for row in scored), atol=0.02)
    write_table(calm, listed([copy]))  # the result is stale now
    assert "after the enrolment of 1 speaker(s)" in cli(*command).out
    write_table(calm, listed(row["file"] for row in rows))
    assert "none is left" in refused(*command)


def habitual_voices(folder, seed, speakers, is_random=False):
    """Synthetic: two systems that each tell one emotion from the rest, and see each speaker's habit as that emotion."""
    random, names = np.random.default_rng(seed), np.array(["angry", "neutral", "sad"])
    who, labels, scps = np.repeat(np.arange(speakers), 30), np.arange(30 * speakers) % 3, []
    said = random.permuted(labels.reshape(speakers, -1), axis=1).ravel() if is_random else labels
    for emotion in (0, 2):
        vectors = random.normal(0, 1, (len(who), 4))
        vectors += (1.5 * (labels == emotion) + random.normal(0, 0.8, speakers)[who])[:, None]
        table, scp = write_scored(folder / names[emotion], vectors, names[said], [f"p{seed}x{own}" for own in who])
        scps += ["--vectors", scp]
    return table, scps


def test_a_new_fusion_gains_where_voices_have_habits_and_not_on_random_labels(cli, tmp_path):
    table, vectors = habitual_voices(tmp_path / "train", 0, 12)
    cli("fit", "--no-audit", "--folds=2", *vectors, table, tmp_path / "fused")
    assert len(read_json(tmp_path / "fused/classifier.json")["members"]) == 2

    def uars(is_random):
        table, vectors = habitual_voices(tmp_path / str(is_random), 1, 40, is_random)
        neutral = [row for row in read_rows(table) if row["label"] == "neutral"]
        calm = write_table(table.with_name("calm.csv"), [row for n, row in enumerate(neutral) if n % 10 < 3])
        for options in ((), ("--enrol", calm)):
            cli("score", "--no-audit", *vectors, *options, tmp_path / "fused", table, tmp_path / "out")
            yield read_json(tmp_path / "out/results.json")["uar"]

    plain, enrolled = uars(False)
    assert enrolled > plain + 5
    assert all(abs(own - 100 / 3) < 4.3 for own in uars(True))  # three standard errors


def test_calm_clips_that_the_classifier_learned_from_do_not_push_the_others_away(cli, tmp_path):
    """With few clips, the classifier is far surer of those than of any new one."""
    labels = np.arange(420) % 2
    vectors = np.random.default_rng(0).normal(0, 1, (420, 200)) + 0.2 * labels[:, None]
    table, scp = write_scored(tmp_path, vectors, np.array(["neutral", "sad"])[labels], ["anna"] * 420)
    few = write_table(tmp_path / "few.csv", read_rows(table)[:20])
    cli("fit", "--no-audit", "--same-speakers", "--vectors", scp, few, tmp_path / "mine")
    stored = read_json(tmp_path / "mine/classifier.json")["enrolment"]
    assert stored["learned"][0] > 2 * stored["point"][0] > 0
    command = "predict", "--vectors", scp, tmp_path / "mine", table
    plain, found = (
        [float(row["p_sad"]) for row in read_rows(cli(*command, *own).out)] for own in ((), ("--enrol", few))
    )
    np.testing.assert_allclose(found, plain, atol=0.005)
