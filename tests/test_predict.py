"""`predict` outside the studio, and the same from Python."""

import io
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr
from media import encode
from support import RATE, ROOT, distance, read_json, read_rows, voice, write_table, write_wav

import pyparaling
from pyparaling.audio import ffmpeg
from pyparaling.classifier.saving import describe_training_audio
from pyparaling.cli import main
from pyparaling.data.loading import load_data
from pyparaling.data.validation import validate_audio
from pyparaling.io.rttm import Turn, read_rttm

RELEASED = ROOT / "tests" / "fixtures" / "v1" / "classifier"
LABELS = {"W": "<b>angry", "T": "=sad"}


def emodb_rows(emodb, speakers):
    chosen = [path for path in emodb if path.name[:2] in speakers and path.name[5] in LABELS]
    return [{"file": path, "speaker": path.name[:2], "label": LABELS[path.name[5]]} for path in chosen]


def fit(folder, rows, *flags, model="fbank"):
    table = write_table(folder / "train.csv", rows)
    assert main(["fit", "--no-controls", "--no-augment", "--model", model, *flags, str(table), str(folder / "c")]) == 0
    return folder / "c"


@pytest.fixture(scope="module")
def classifier(emodb, tmp_path_factory):
    return fit(tmp_path_factory.mktemp("fit"), emodb_rows(emodb, ["09", "11", "13", "16"])[::2])


@pytest.fixture(scope="module")
def unseen(emodb):
    """An angry and a sad clip of a speaker that the classifier has not seen."""
    return [next(path for path in emodb if path.name[:2] == "14" and path.name[5] == name) for name in LABELS]


@pytest.fixture(scope="module")
def call(unseen, tmp_path_factory):
    """A stereo call: anger on the left, a tone and noise, then sadness on the right. Also the times of both."""
    angry, sad = (soundfile.read(path)[0] for path in unseen)
    pause, noise = np.zeros(RATE), np.random.default_rng(0).normal(0, 0.05, 2 * RATE)
    parts = [pause, angry, pause, voice(2, 440), noise, pause, sad, pause]
    edges, samples = np.cumsum([len(part) for part in parts]), np.concatenate(parts)
    is_left = np.arange(len(samples)) < edges[4]
    path = write_wav(
        tmp_path_factory.mktemp("call") / "my call.wav", np.stack([samples * is_left, samples * ~is_left], 1)
    )
    return path, edges[[[0, 1], [5, 6]]] / RATE


def labels_of(rows):
    return [row["label"].removeprefix("'") for row in rows]


def times_of(rows):
    return [[float(row["start"]), float(row["end"])] for row in rows]


def posteriors_of(rows):
    return [[float(value) for name, value in row.items() if name.startswith("p_")] for row in rows]


def test_silence_gets_no_label_unless_asked_or_the_classifier_is_older(cli, classifier, unseen, tmp_path):
    silence = write_wav(tmp_path / "silence.wav", np.zeros(2 * RATE))
    result = cli("predict", classifier, silence, *unseen)
    assert labels_of(read_rows(result.out)) == ["", *LABELS.values()]
    assert posteriors_of(read_rows(result.out))[0] == [0.5, 0.5]
    assert "--no-vad" in result.err and "warning" not in result.err
    assert read_rows(cli("predict", "--no-vad", classifier, silence).out)[0]["label"]
    assert read_rows(cli("predict", RELEASED, silence).out)[0]["label"]


def test_one_class_that_is_not_speech_turns_the_detector_off(emodb, tmp_path):
    rows = emodb_rows(emodb, ["09", "11", "13"])[:45]
    hums = [
        {"file": write_wav(tmp_path / f"{n}.wav", voice(1, 120 + n)), "speaker": "09", "label": "hum"} for n in (0, 9)
    ]
    for extra, expected in (([], True), (hums, False)):
        audio = validate_audio(load_data(write_table(tmp_path / "t.csv", rows + extra)), False, 1)
        assert describe_training_audio(audio, 2, None, 1)["vad"] is expected


def test_unfamiliar_audio_gets_one_warning(cli, classifier, unseen, tmp_path):
    clip = soundfile.read(unseen[0])[0]
    cases = {
        "narrower bandwidth": soxr.resample(soxr.resample(clip, RATE, 8000), 8000, RATE) / 2,
        "more noise": (clip + np.random.default_rng(0).normal(0, clip.std() / 3, len(clip))) / 2,
        "greater length": np.tile(clip, 15),
    }
    for words, samples in cases.items():
        paths = [write_wav(tmp_path / name, samples) for name in ("a.wav", "b.wav")]
        (warning,) = cli("predict", classifier, *paths).err.splitlines()
        assert [other for other in cases if other in warning] == [words]
    loaded = pyparaling.load_classifier(classifier)
    with pytest.warns(UserWarning, match="more noise") as caught:
        for _ in range(2):
            loaded.predict([cases["more noise"]], RATE)
    assert len(caught) == 1


def test_degraded_copies_widen_the_profile(unseen):
    audio = validate_audio(load_data(unseen[0]), False, 1)
    telephone = soxr.resample(soxr.resample(soundfile.read(unseen[0], dtype="float32")[0], RATE, 8000), 8000, RATE)
    assert describe_training_audio(audio, 0, None, 1)["audio_profile"]["bandwidth_hz"][0] > 7000
    degrader = SimpleNamespace(training_copies=lambda key, count: [telephone])
    assert describe_training_audio(audio, 0, degrader, 1)["audio_profile"]["bandwidth_hz"][0] <= 4000


def test_several_paths_keep_distinct_keys_and_their_columns(cli, refused, tmp_path):
    paths = [write_wav(tmp_path / name) for name in ("a/x.wav", "b/x.wav", "b/x.flac", "b/y.wav")]
    rows = read_rows(cli("predict", RELEASED, *paths, paths[0]).out)
    assert [(row["id"], row["file"]) for row in rows] == list(
        zip(["a/x", "b/x.wav", "b/x.flac", "y"], map(str, paths), strict=True)
    )
    table = write_table(tmp_path / "t.csv", [{"file": "a/x.wav", "label": "low", "site": "=A1"}])
    (row,) = read_rows(cli("predict", "--keep-columns", "site,label,file", RELEASED, table).out)
    assert list(row.items())[-2:] == [("site", "'=A1"), ("true_label", "low")] and len(row) == 7
    assert "no column town" in refused("predict", "--keep-columns", "town", RELEASED, table)


@pytest.mark.parametrize("released", [False, True])
def test_stored_vectors_serve_moved_audio_but_not_other_audio(cli, refused, released, tmp_path):
    for name, hertz in (("first", 110), ("other", 260)):
        write_wav(tmp_path / name / "a.wav", voice(hertz=hertz))
    cli("embed", "--model", RELEASED / "extractor", tmp_path / "first", tmp_path / "v")
    if released:
        (tmp_path / "v" / "utt2checksum").unlink()
    command = ["predict", "--vectors", tmp_path / "v", RELEASED]
    assert "other audio" in refused(*command, tmp_path / "other")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    assert labels_of(read_rows(cli(*command, moved).out)) == labels_of(read_rows(cli("predict", RELEASED, moved).out))
    assert "other audio" in refused(
        *command, write_table(tmp_path / "t.csv", [{"id": "a", "file": write_wav(moved / "b.wav", voice(0.6))}])
    )
    if not released:
        assert "other audio" in refused(*command, tmp_path / "other")
        part = write_table(tmp_path / "t.csv", [{"id": "a", "file": moved / "a.wav", "start": 0, "end": 0.2}])
        assert "other audio" in refused(*command, part)


def test_speech_only_ignores_pauses_and_keeps_every_clip(cli, refused, classifier, unseen, tmp_path):
    clip = soundfile.read(unseen[0])[0]
    for name, samples in {"plain": clip, "padded": np.pad(clip, 64 * 512), "tone": voice()}.items():
        write_wav(tmp_path / "in" / f"{name}.wav", samples)
    cli("embed", "--model", "fbank", tmp_path / "in", tmp_path / "whole")
    assert "tone" in cli("embed", "--model", "fbank", "--speech-only", tmp_path / "in", tmp_path / "speech").err
    whole, speech = (pyparaling.read_ark(tmp_path / name) for name in ("whole", "speech"))
    assert distance(speech["padded"], speech["plain"]) < distance(whole["padded"], whole["plain"]) / 3
    np.testing.assert_allclose(speech["tone"], whole["tone"], atol=1e-5)
    assert (tmp_path / "speech" / "no_speech.txt").read_text() == "tone\n"
    assert read_json(tmp_path / "speech" / "blocks.json")["speech_only"] is True
    assert "--speech-only" in refused("predict", "--vectors", tmp_path / "speech", classifier, tmp_path / "in")


def test_segments_say_who_was_angry_when(cli, classifier, call):
    path, times = call
    for flag, speakers in (("--segments", ["", ""]), ("--each-channel", ["channel0", "channel1"])):
        rows = read_rows(cli("predict", flag, classifier, path).out)
        assert list(rows[0])[:6] == ["id", "file", "speaker", "start", "end", "label"]
        assert [row["speaker"] for row in rows] == speakers
        np.testing.assert_allclose(times_of(rows), times, atol=0.35)
    assert labels_of(rows) == list(LABELS.values())


def test_rttm_turns_are_labelled_as_those_stretches_are(cli, refused, classifier, call, tmp_path):
    path, times = call
    turns = [("ben", *times[1].round(2)), ("anna", *times[0].round(2)), ("carl", 1.5, 2.5), ("nobody", 0, 0.9)]
    rttm = tmp_path / "turns.rttm"
    rttm.write_text("".join(f"SPEAKER my_call 1 {a} {b - a:.2f} <NA> <NA> {who} <NA> <NA>\n" for who, a, b in turns))
    rows = read_rows(cli("predict", "--rttm", rttm, classifier, path).out)
    assert [(row["speaker"], bool(row["label"])) for row in rows] == [
        ("nobody", False),
        ("anna", True),
        ("carl", True),
        ("ben", True),
    ]
    table = [{"id": n, "file": path, "start": row["start"], "end": row["end"]} for n, row in enumerate(rows)]
    clips = read_rows(cli("predict", classifier, write_table(tmp_path / "t.csv", table)).out)
    np.testing.assert_allclose(posteriors_of(rows), posteriors_of(clips), atol=1e-4)
    left = read_rows(cli("predict", "--rttm", rttm, "--each-channel", classifier, path).out)
    assert left[-1]["label"] == ""  # Ben speaks on the other channel
    assert "names the recordings" in refused(
        "predict", "--rttm", rttm, classifier, *(write_wav(tmp_path / f"{n}.wav") for n in "ab")
    )
    assert "belong together" in refused("predict", "--rttm", rttm, classifier, write_wav(tmp_path / "my_call.wav"))


@pytest.mark.parametrize(
    ("line", "recording", "speaker"),
    [
        ("SPEAKER a 1 0.5 1.5 <NA> <NA> anna <NA> <NA>", "a", "anna"),
        (
            "\ufeff;; note\r\nSPKR-INFO a 1 <NA> <NA> <NA> x 03 <NA>\r\nspeaker\ta\t1\t0,5\t1,5\t<NA>\t<NA>\t03\t0.9",
            "a",
            "03",
        ),
        ("SPEAKER a 1 0.5 1.5 <NA> <NA> 7", "a", "7"),
        ("SPEAKER my call 1 0.5 1.5 <NA> <NA> anna <NA>", "my call", "anna"),
        ("SPEAKER call 2 1 0.5 1.5 <NA> <NA> Speaker 2 <NA> <NA>", "call 2", "Speaker 2"),
    ],
)
def test_rttm_is_read_as_tools_write_it(line, recording, speaker, tmp_path):
    (tmp_path / "a.rttm").write_text(line, "utf-8")
    assert read_rttm(tmp_path / "a.rttm") == {recording: [Turn(0.5, 2.0, speaker, "1")]}


@pytest.mark.parametrize(
    "line",
    [
        "",
        "a 0.5 1.5 anna",
        2 * "SPEAKER a 1 0 1 <NA> <NA> x <NA> <NA> ",
        "SPEAKER a 1 0.5 1.5",
        "SPEAKER a 1 nan 1 <NA> <NA> x",
        "SPEAKER a 1 1 -1 <NA> <NA> x",
    ],
)
def test_bad_rttm_is_refused(line, tmp_path):
    (tmp_path / "a.rttm").write_text(line)
    with pytest.raises(pyparaling.InputError, match=r"a\.rttm"):
        read_rttm(tmp_path / "a.rttm")


@pytest.mark.slow
def test_a_click_on_the_page_plays_that_segment(cli, browser, classifier, call, tmp_path):
    path = shutil.copy(call[0], tmp_path / "<audio-data><img src=x>.wav")
    rows = read_rows(cli("predict", "--each-channel", "--html", tmp_path / "new" / "p.html", classifier, path).out)
    path.unlink()
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "new" / "p.html").as_uri())
    assert page.inner_text("h2") == path.stem and "<b>angry" in page.inner_text(".legend")
    assert page.locator("main img, main b").count() == 0
    start, end = times_of(rows)[1]
    page.locator(".bar").nth(1).click()
    player = "[...document.querySelectorAll('audio')].find(audio => audio.played.length)"
    page.wait_for_function(f"{player}?.paused")
    played = page.evaluate(f"[{player}.played.start(0), {player}.played.end(0), {player}.duration]")
    assert played[0] == pytest.approx(start, abs=0.05) and end - 0.05 < played[1] < played[2]
    assert not errors


@pytest.mark.filterwarnings("ignore:this audio differs")
def test_python_gives_what_the_command_prints(cli, classifier, unseen, call):
    loaded, rows = pyparaling.load_classifier(classifier), read_rows(cli("predict", classifier, unseen[0]).out)
    data, samples = unseen[0].read_bytes(), soundfile.read(unseen[0], dtype="int16")[0]
    with unseen[0].open("rb") as stream:
        found = loaded.predict_proba([unseen[0], str(unseen[0]), data, stream, io.BytesIO(data), samples], RATE)
    np.testing.assert_allclose(found, posteriors_of(rows) * 6, atol=1e-5)
    assert loaded.classes_.tolist() == list(LABELS.values())
    assert loaded.predict([*unseen, np.zeros(RATE)], RATE).tolist() == [*LABELS.values(), ""]
    rows = read_rows(cli("predict", "--segments", classifier, call[0]).out)
    for sound in (call[0], io.BytesIO(call[0].read_bytes()), soundfile.read(call[0])[0]):
        segments = loaded.segments(sound, RATE)
        assert [[segment.start, segment.end] for segment in segments] == times_of(rows)
        np.testing.assert_allclose(
            [list(item.posteriors.values()) for item in segments], posteriors_of(rows), atol=1e-5
        )
    for wrong in (unseen[0], data, samples, [], [b"not audio"], [samples], [io.StringIO()]):
        with pytest.raises(pyparaling.InputError):
            loaded.predict(wrong)


@pytest.mark.filterwarnings("ignore:this audio differs")
@pytest.mark.parametrize("rate", [8000, 44100])
def test_a_stream_gives_the_timeline_in_chunks_of_any_size(cli, classifier, call, rate, tmp_path):
    path = write_wav(tmp_path / "call.wav", soxr.resample(soundfile.read(call[0])[0], RATE, rate) / 2, rate)
    rows = read_rows(cli("predict", "--window", 1.5, "--hop", 0.7, classifier, path).out)
    samples, loaded = soundfile.read(path, dtype="int16")[0], pyparaling.load_classifier(classifier)
    cuts = [1, 1, 2, *np.sort(np.random.default_rng(0).integers(3, len(samples), 300))]
    for chunks in ([samples], np.split(samples, cuts)):
        windows = list(loaded.stream(iter(chunks), rate, window=1.5, hop=0.7))
        assert [window.label for window in windows] == labels_of(rows)
        assert [[window.start, window.end] for window in windows] == times_of(rows)
        np.testing.assert_allclose([list(item.posteriors.values()) for item in windows], posteriors_of(rows), atol=1e-4)
    assert "" in labels_of(rows) and LABELS["W"] in labels_of(rows)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:this audio differs")
def test_memory_does_not_grow_with_the_recording(classifier, unseen, tmp_path):
    loaded, clip = pyparaling.load_classifier(classifier), soundfile.read(unseen[0], dtype="float32")[0]
    minute, peaks = np.pad(np.tile(clip, 30)[: 45 * RATE], (0, 15 * RATE)), []
    loaded.segments(clip, RATE)
    for minutes in (3, 12):
        path = write_wav(tmp_path / "long.wav", np.tile(minute, minutes))
        tracemalloc.start()
        assert len(loaded.segments(path)) >= 5 * minutes
        assert sum(1 for _ in loaded.stream(soundfile.blocks(path, 4000), RATE, hop=10)) >= 6 * minutes
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 5e6  # nine more minutes of samples are 35 MB


def test_threads_share_a_classifier_and_leave_torch_alone(monkeypatch):
    import torch

    loaded, sounds = pyparaling.load_classifier(RELEASED), [voice(0.4, 100 + 10 * n) for n in range(20)]
    expected = loaded.predict_proba(sounds, RATE)
    monkeypatch.delattr(torch, "set_num_threads")
    with ThreadPoolExecutor(6) as pool:
        for found in pool.map(lambda _: loaded.predict_proba(sounds, RATE), range(12)):
            np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_regressor_gives_numbers_and_nan_for_silence(cli, emodb, unseen, call, tmp_path):
    rows = [row | {"label": 10 * (row["label"] == LABELS["W"])} for row in emodb_rows(emodb, ["09", "11", "13"])[::3]]
    folder = fit(tmp_path, rows, "--regression")
    loaded = pyparaling.load_classifier(folder)
    with pytest.warns(UserWarning, match="1 of 2 predicted values lie outside .* 0 to 10"):
        angry, sad, silence = loaded.predict([*unseen, np.zeros(RATE)], RATE)
    assert "1 of 2 predicted values" in cli("predict", folder, *unseen).err
    assert angry > sad and np.isnan(silence)
    with pytest.raises(pyparaling.InputError, match="regressor"):
        loaded.predict_proba(unseen)
    windows = read_rows(cli("predict", "--window", 1, "--html", tmp_path / "p.html", folder, call[0]).out)
    assert windows[0]["label"] == "" and list(windows[0])[-2:] == ["label", "label_source"]
    assert "no speech" in (tmp_path / "p.html").read_text("utf-8")


def test_short_windows_and_turns_are_warned_of(cli, classifier, unseen, tmp_path):
    assert "windows have a shorter length" in cli("predict", "--window", 0.5, classifier, unseen[1]).err
    assert "length" not in cli("predict", "--timeline", classifier, unseen[1]).err
    turns = [(0, 1.4)] * 11 + [(1.5, 0.12)]
    lines = (f"SPEAKER {unseen[1].stem} 1 {a} {b} <NA> <NA> s{n} <NA> <NA>\n" for n, (a, b) in enumerate(turns))
    (tmp_path / "t.rttm").write_text("".join(lines))
    assert "1 of 12 segments has a shorter" in cli("predict", "--rttm", tmp_path / "t.rttm", classifier, unseen[1]).err


def test_a_page_replaces_only_a_timeline(cli, refused, classifier, unseen, tmp_path):
    report = (classifier / "report.html").read_bytes()
    assert "not a timeline page" in refused("predict", "--html", classifier / "report.html", classifier, unseen[0])
    assert (classifier / "report.html").read_bytes() == report
    for clip in unseen:
        cli("predict", "--html", tmp_path / "page.html", classifier, clip)
    assert unseen[1].stem in (tmp_path / "page.html").read_text("utf-8")


def test_audio_that_would_give_a_wrong_label_is_refused_on_every_way_in(refused, classifier, unseen, tmp_path):
    samples, loaded = soundfile.read(unseen[1], dtype="float32")[0], pyparaling.load_classifier(classifier)
    (tmp_path / "t.rttm").write_text("SPEAKER bad 1 0 1.4 <NA> <NA> s <NA> <NA>\n")
    for bad, cause in ((np.c_[samples, -samples], "cancel"), (32768 * samples, "divide them by 32768")):
        path = write_wav(tmp_path / "bad.wav", bad, subtype="FLOAT")
        for options in ([], ["--segments"], ["--timeline"], ["--rttm", tmp_path / "t.rttm"]):
            assert cause in refused("predict", *options, classifier, path)
        with pytest.raises(pyparaling.InputError, match=cause):
            loaded.predict([bad], RATE)
        with pytest.raises(pyparaling.InputError, match=cause):
            next(loaded.stream(np.array_split(bad, 50), RATE, window=1.5))


def test_a_sound_past_the_limit_is_refused_without_being_decoded(classifier, unseen, monkeypatch, tmp_path):
    loaded, silence = pyparaling.load_classifier(classifier, max_duration=10), np.zeros(120 * RATE, np.float32)
    flac, piped = write_wav(tmp_path / "s.flac", silence), encode(silence, "matroska", "flac", piped=True)
    lengths, check = [], ffmpeg.check_length
    monkeypatch.setattr(ffmpeg, "check_length", lambda seconds, *rest: lengths.append(seconds) or check(seconds, *rest))
    for sound in (flac, flac.read_bytes(), piped, io.BytesIO(piped), silence):
        with pytest.raises(pyparaling.InputError, match="longer than the limit of 10 s"):
            loaded.predict([sound], RATE)
    with pytest.raises(pyparaling.InputError, match="limit"):
        loaded.segments(flac)
    assert 10 < max(lengths) < 20
    assert loaded.predict(unseen).tolist() == list(LABELS.values())


def test_a_pilot_study_stores_a_classifier_as_good_as_its_score(cli, emodb, tmp_path):
    def takes(speakers, label):
        return [path for who in speakers for path in [p for p in emodb if p.match(f"{who}???{label}?.wav")][:4]]

    pilot = takes(["03", "08", "09"], "T")[:10] + takes(["03", "08", "09"], "W")[:11]
    folder = fit(
        tmp_path, [{"file": path, "label": path.name[5]} for path in pilot], "--same-speakers", model="compact-v2"
    )
    new = takes(["13", "14"], "T") + takes(["13", "14"], "W")
    assert read_json(folder / "results.json")["uar"] > 90
    assert sum(row["label"] == row["id"][-2] for row in read_rows(cli("predict", folder, *new).out)) >= 15
