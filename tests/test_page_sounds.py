"""What the pages' players sound like, recorded inside two browsers. The audio is synthetic noise that never repeats."""

import base64
import io
import shutil

import numpy as np
import pytest
import soundfile
from media import encode
from scipy.signal import butter, correlate, sosfilt
from support import RATE, read_json, read_rows, run, write_scored, write_table, write_wav

from pyparaling.audio.loader import read_blocks_from

pytestmark = pytest.mark.slow
LENGTH, LATE, PIECE = 0.6, 290, 800  # seconds of a clip; the second of the long file at which its clips begin; samples
ODD_FORMATS = {"aiff": ("aiff", "pcm_s16be"), "wma": ("asf", "wmav2"), "m4a": ("ipod", "alac"), "ac3": ("ac3", "ac3")}
LINKED = ("plain #1.wav", "deep.wav", "plain.flac")
# Records each player from before the action until the one that played has stopped. That needs no sound card.
RECORD = """(() => {
  window.heard = null;
  for (const audio of document.querySelectorAll("audio")) {
    audio.stream ??= audio.mozCaptureStream?.() ?? audio.captureStream();
    audio.onpause = null;
    audio.onplay = () => {
      const recorder = new MediaRecorder(audio.stream, {audioBitsPerSecond: 128000}), reader = new FileReader();
      recorder.ondataavailable = event => reader.readAsDataURL(event.data);
      reader.onload = () => window.heard = reader.result;
      audio.onpause = () => recorder.stop();
      recorder.start();
    };
  }
})()"""
PLAYERS = "[...document.querySelectorAll('audio')]"


def noise(seconds, seed):
    white = np.random.default_rng(seed).normal(0, 0.3, round(seconds * RATE))
    return sosfilt(butter(8, [200, 1500], "band", fs=RATE, output="sos"), white).astype(np.float32)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The folder, and each file's true samples by channel. The pages lie in a folder behind a link."""
    folder = tmp_path_factory.mktemp("sounds")
    (audio := folder / "audio").mkdir()
    # Loud and silent stretches get very different bit rates, which is what misleads a browser's seeking.
    long = np.r_[noise(20, 0), np.zeros((LATE - 25) * RATE, np.float32), noise(15, 1)]
    (audio / "long.mp3").write_bytes(encode(long, "mp3", "libmp3lame", quality=2))
    call = np.c_[noise(10, 2), noise(10, 3)]
    write_wav(audio / "call.wav", call)
    truth = {("long.mp3", 0): long, ("call.wav", 0): call[:, 0], ("call.wav", 1): call[:, 1]}
    for seed, name in enumerate([*LINKED, "gsm.wav", *(f"odd.{suffix}" for suffix in ODD_FORMATS)], 4):
        truth[name, 0] = samples = noise(10, seed)
        if name.startswith("odd"):
            rate = 32000 if name == "odd.ac3" else RATE
            (audio / name).write_bytes(encode(samples.repeat(rate // RATE), *ODD_FORMATS[name[4:]], rate))
        else:
            write_wav(audio / name, samples, subtype={"deep.wav": "PCM_24", "gsm.wav": "GSM610"}.get(name, "PCM_16"))
    (folder / "far/away").mkdir(parents=True)
    (out := folder / "link").symlink_to(folder / "far/away")

    turns = [("long", 1, LATE + 2), ("call", 1, 1), ("call", 2, 1)]
    lines = (f"SPEAKER {name} {side} {start} {LENGTH} <NA> <NA> s{side} <NA> <NA>\n" for name, side, start in turns)
    (folder / "turns.rttm").write_text("".join(lines))
    options = ["--no-vad", "--each-channel", "--rttm", folder / "turns.rttm", "--html", out / "timeline.html"]
    run("predict", *options, "sex-v1", audio / "long.mp3", audio / "call.wav")

    def clip(name, number):
        start = 1 + number + LATE * (name == "long.mp3")
        return {"file": audio / name, "start": start, "end": round(start + LENGTH, 1)}

    names = list(dict.fromkeys(name for name, _ in truth))
    sentences = [{"document": "50% of a/b", "speaker": name} | clip(name, n // 2) for n, name in enumerate(names)]
    table = write_table(folder / "sentences.csv", sentences)
    run("summarize", "run", "--budget=1s", "--channel=1", "default", table, out / "summary")

    # Each speaker has a file, and one clip with a wrong label, which the report then lists.
    names = ["long.mp3", "call.wav", *LINKED, "odd.aiff", "gsm.wav"]
    who, labels = np.arange(8 * len(names)) // 8, np.arange(8 * len(names)) % 2
    vectors = np.random.default_rng(0).normal(0, 1, (len(who), 4)) + 9 * labels[:, None]
    labels[5::8] = 0
    table, scp = write_scored(folder, vectors, labels, who)
    rows = [row | clip(names[n // 8], n % 8) | {"id": f"u{n:05}"} for n, row in enumerate(read_rows(table))]
    write_table(table, [row | {"channel": 1 if row["speaker"] == "1" else ""} for row in rows])
    for name, options in (("linked", []), ("embedded", ["--embed-audio"])):
        run("evaluate", "--no-audit", "--channel-column=channel", *options, table, scp, out / name)
    return folder, truth, {f"u{8 * n + 5:05}": (name, clip(name, 5)["start"]) for n, name in enumerate(names)}


def listen(viewer, page):
    viewer.open(page)
    viewer.wait_for(f"{PLAYERS}.every(audio => audio.readyState)")


def assert_plays(viewer, action, samples, start):
    """Each piece of the sound is looked up in the true samples, so a stutter on a busy machine does no harm."""
    viewer.js(f"({RECORD}, {action}, true)")
    recorded = base64.b64decode(viewer.wait_for("window.heard").rpartition(",")[2])
    heard = np.concatenate(list(read_blocks_from(io.BytesIO(recorded), "the recording")))
    first = round((start - 0.5) * RATE)
    around, found = samples[first : first + 2 * RATE].astype(float), []
    norms = np.sqrt(np.convolve(around**2, np.ones(PIECE), "valid"))
    for piece in heard[: len(heard) // PIECE * PIECE].reshape(-1, PIECE):
        match = correlate(around, piece, "valid") / (norms * np.linalg.norm(piece) + 1e-9)
        if match.max() > 0.85:  # a mix of two channels reaches 0.7
            found.append((first + match.argmax()) / RATE - start)
    inside = [time for time in found if -0.03 < time < LENGTH]
    assert len(inside) >= 0.6 * LENGTH * RATE / PIECE and found[0] == inside[0] < 0.2, (action, found)
    assert len(heard) < (LENGTH + 2) * RATE  # it does not play on to the end of the file


def test_every_player_plays_its_clip(viewer, made, tmp_path):
    folder, truth, errors = made
    moved = shutil.copytree(folder / "far/away", tmp_path / "moved")

    def click(selector, number):
        return f"document.querySelectorAll('{selector}')[{number}].click()"

    def check_report(page, playable):
        listen(viewer, page)
        offered = viewer.js(f"{PLAYERS}.map(audio => audio.ariaLabel)")
        assert sorted(errors[key][0] for key in offered) == sorted(playable)
        reasons = viewer.texts(".unplayed")
        assert len(offered) + len(reasons) == len(errors) and all("--embed-audio" in reason for reason in reasons)
        for number, (name, start) in enumerate(map(errors.get, offered)):
            assert_plays(viewer, f"{PLAYERS}[{number}].play()", truth[name, int(name == "call.wav")], start)

    check_report(folder / "link/linked/report.html", LINKED)
    check_report(moved / "linked/report.html", LINKED)
    name, start = errors[viewer.js(f"{PLAYERS}[0].ariaLabel")]
    assert_plays(viewer, f"{PLAYERS}[0].play()", truth[name, 0], start)  # a second time
    hidden = (folder / "audio").rename(folder / "hidden")
    try:
        check_report(moved / "embedded/report.html", [name for name, _ in errors.values()])
        listen(viewer, moved / "timeline.html")
        for number, (own, start) in enumerate(
            [(("call.wav", 0), 1), (("call.wav", 1), 1), (("long.mp3", 0), LATE + 2)]
        ):
            assert_plays(viewer, click(".bar", number), truth[own], start)

        listen(viewer, moved / "summary/summary.html")
        rows = sorted(read_rows(moved / "summary/sentences.csv"), key=lambda row: (float(row["start"]), row["speaker"]))
        for selector, shown in ((".all", rows), ("details.chosen", [row for row in rows if row["selected"] == "1"])):
            for number, row in enumerate(shown):
                own = truth[row["speaker"], int(row["speaker"] == "call.wav")]
                assert_plays(viewer, click(f"{selector} [data-player]", number), own, float(row["start"]))

        # Without its audio, or beside another file of that name, a report offers no player.
        write_wav(folder / "audio" / LINKED[0], noise(9, 0))
        viewer.open(folder / "far/away/linked/report.html")
        viewer.wait_for(f"!{PLAYERS}.length")
        assert ["--embed-audio" in text for text in viewer.texts("[role=alert]")] == [True] * len(LINKED)
        # Moved together, they play.
        shutil.copytree(hidden, tmp_path / "both/audio")
        check_report(shutil.copytree(moved, tmp_path / "both/far/away") / "linked/report.html", LINKED)
    finally:
        shutil.rmtree(folder / "audio", ignore_errors=True)
        hidden.rename(folder / "audio")


def test_the_summarys_files_have_plain_names_and_its_recording_keeps_time(made):
    folder, truth, _ = made
    stem = folder / "link/summary/50% of a_b"
    assert all(stem.with_suffix(suffix).is_file() for suffix in (".summary.wav", ".labels.txt"))
    recording, clip = soundfile.read(stem.with_suffix(".recording.mp3"))[0], truth["call.wav", 1][RATE:][: RATE // 2]
    assert correlate(recording, clip, "valid").argmax() == 0
    assert read_json(folder / "link/summary/summary.json")["selected"] == 1


def test_a_classifiers_folder_holds_no_audio_unless_asked(cli, tones, tmp_path):
    rows = read_rows(tones)
    write_table(tones, [rows[0] | {"label": "high"}, *rows[1:]])
    for options in ([], ["--embed-audio"]):
        cli("fit", "--model=fbank", "--no-augment", "--no-controls", "--no-audit", *options, tones, tmp_path / "out")
        files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
        kinds = {".html", ".json", ".csv", ".md", ".tex", ".pdf", ".npz", ".stamp"}
        assert {path.suffix for path in files} <= kinds and "<audio" in (tmp_path / "out/report.html").read_text()
        assert any(b"data:audio" in path.read_bytes() for path in files) == bool(options)
