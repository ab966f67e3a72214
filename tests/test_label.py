"""`label`: which clips it offers, and its page in two browsers."""

import base64
import io
import shutil
from collections import Counter

import numpy as np
import pytest
import soundfile
from labelling import answer_page, rows_of, task_of, write_calls
from support import RATE, read_json, read_rows, voice, write_table, write_wav

from pyparaling.classifier.spread import spread
from pyparaling.data.loading import load_data

QUICK = ("--model=fbank", "--no-controls", "--no-augment", "--no-audit", "--folds=2")
PLAYER = "document.querySelector('audio')"
ODD_NAME = '=Zoë, "Z" <b>'


@pytest.fixture(scope="module")
def calls(emodb, tmp_path_factory):
    return write_calls(tmp_path_factory.mktemp("calls"), emodb)


def pitch_of(encoded):
    samples = soundfile.read(io.BytesIO(base64.b64decode(encoded)))[0]
    return np.abs(np.fft.rfft(samples, RATE)).argmax()


@pytest.mark.slow
def test_clips_are_labelled_by_key_across_a_reload_and_fitted(viewer, cli, tones, tmp_path, monkeypatch):
    monkeypatch.chdir(tones.parent)
    cli("label", "--classes=low,high", "--count=17", "table.csv", page := tmp_path / "tones.html")

    def right_key():
        """By the sound in the player, so that a label on the wrong row would show."""
        return "1" if pitch_of(viewer.js(f"{PLAYER}.src").partition(",")[2]) < 200 else "2"

    viewer.open(page)
    viewer.press(*"Ann", "Enter")
    viewer.wait_for(f"{PLAYER}.ended")
    viewer.js(f"void ({PLAYER}.onplay = () => {PLAYER}.plays = 1)")
    viewer.press(" ")
    assert viewer.wait_for(f"{PLAYER}.plays == 1")
    assert viewer.texts("#place") == ["Ann: Clip 1 of 17"]
    for held in ("repeat", "ctrlKey"):  # these must give no label
        viewer.js(
            f"document.body.dispatchEvent(new KeyboardEvent('keydown', {{key: '1', bubbles: true, {held}: true}}))"
        )
    viewer.press("1" if right_key() == "2" else "2", "ArrowLeft", "ArrowRight")
    for _ in range(8):
        viewer.press(right_key())
    viewer.reload()
    viewer.press("Enter")
    assert viewer.texts("#place, #tally") == ["Ann: Clip 10 of 17", "8 labelled, 1 skipped"]
    for _ in range(8):
        viewer.press(right_key())
    (downloads := tmp_path / "elsewhere").mkdir()
    table = viewer.downloaded(lambda: viewer.press("1", "Enter"), downloads)

    rows, truth = read_rows(table), {str(tones.parent / row["file"]): row for row in read_rows(tones)}
    assert table.name == "tones-Ann.csv" and list(rows[0]) == ["id", "file", "speaker", "label", "rater"]
    assert [row["id"] for row in rows] == [row["id"] for row in rows_of(page)[1:]]
    assert all(row[name] == truth[row["file"]][name] for row in rows for name in ("speaker", "label"))
    counts = Counter(row["label"] for row in rows)
    assert viewer.texts("#classes span") == [f"({counts['low']})", f"({counts['high']})"]
    monkeypatch.chdir(tmp_path)
    cli("fit", *QUICK, table, "classifier")
    assert read_json(tmp_path / "classifier/results.json")["uar"] == 100


@pytest.mark.slow
def test_on_a_phone_pages_and_raters_stay_apart_and_text_stays_text(browser, cli, tmp_path):
    write_wav(tmp_path / "audio" / "-a, <b>.wav")
    table = write_table(
        tmp_path / "t.csv", [{"file": "audio/-a, <b>.wav", "speaker": '@x\n"y"', "end": n} for n in (0.2, 0.4)]
    )
    classes = ["</script><i>", "=1+1", "w" * 80]
    for name in ("one", "two"):
        cli("label", "--classes", ",".join(classes), table, tmp_path / f"{name}.html")
    cli("label", "--range=-1,1", table, tmp_path / "scale.html")
    phone = browser.new_context(viewport={"width": 375, "height": 667}, has_touch=True, is_mobile=True)
    phone.on("request", lambda request: requests.append(request.url))
    phone.on("weberror", lambda error: errors.append(error.error))
    phone.on("dialog", lambda dialog: dialog.accept())
    requests, errors = [], []

    def start(tab, name, rater):
        tab.goto((tmp_path / f"{name}.html").as_uri())
        tab.fill("#rater", rater)
        tab.tap("#welcome button")
        return tab

    def saved(tab):
        with tab.expect_download() as download:
            tab.tap("#save")
        download.value.save_as(tmp_path / "saved.csv")
        return {clip.key: clip for clip in load_data(tmp_path / "saved.csv")}

    first, second = (row["id"].removeprefix("'") for row in rows_of(tmp_path / "one.html"))
    tab = start(phone.new_page(), "one", "")
    tab.tap("#classes button >> nth=1")
    tab.close()
    other = start(phone.new_page(), "two", "")
    assert "0 labelled" in other.inner_text("#tally")
    tab = start(phone.new_page(), "one", ODD_NAME)  # and claims the answer that has no name
    start(other, "one", "Ben")
    other.tap("#classes button >> nth=2")
    tab.tap("#classes button >> nth=0")
    tab.tap("summary")
    tab.wait_for_selector("tbody button")
    assert tab.locator("#classes b").all_inner_texts() == classes and not tab.locator("i").count()
    assert tab.evaluate("document.documentElement.scrollWidth") == 375
    assert min(tab.locator("button:visible").evaluate_all("found => found.map(own => own.offsetHeight)")) >= 44
    clips, originals = saved(tab), {clip.key: clip for clip in load_data(table)}
    assert {key: (c.label, c.columns["rater"]) for key, c in clips.items()} == {
        first: (classes[1], ODD_NAME),
        second: (classes[0], ODD_NAME),
    }
    assert all((c.audio, c.speaker) == (originals[key].audio, originals[key].speaker) for key, c in clips.items())
    assert not any(cell.startswith(tuple("=@-")) for row in read_rows(tmp_path / "saved.csv") for cell in row.values())
    tab.tap("text=Redo 1")
    tab.tap("#skip")
    assert list(saved(tab)) == [second] and {key: c.label for key, c in saved(other).items()} == {first: classes[2]}

    phone.add_init_script("Storage.prototype.setItem = () => { throw new Error('full') }")
    start(tab, "scale", "")
    for typed in ("", "2", "1e-1", "-0,5"):
        tab.fill("#number", typed)
        tab.keyboard.press("Enter")
    tab.tap("[type=range]", position={"x": 341, "y": 10})
    tab.tap("#scale button")
    assert {key: c.label for key, c in saved(tab).items()} == {first: "-0.5", second: "1"}
    assert tab.is_visible("#forgetful") and not errors
    assert all(url.startswith(("file:", "data:", "blob:")) for url in requests)


def test_segments_have_the_ids_of_predict_and_are_spread_without_a_guess(cli, calls, tmp_path):
    predicted = {row["id"]: row for row in read_rows(cli("predict", "--each-channel", "emotion-v1", calls).out)}
    cli("label", "--with=emotion-v1", "--count=4", "--each-channel", calls, page := tmp_path / "a.html")
    rows, task = rows_of(page), task_of(page)
    assert all(row[name] == predicted[row["id"]][name] for row in rows for name in ("file", "speaker", "start", "end"))
    assert {predicted[row["id"]]["label"] for row in rows} == {row["label"] for row in predicted.values()}
    assert {row["speaker"] for row in rows} == {"channel0", "channel1"}
    assert task["classes"] == ["angry", "happy", "neutral", "sad"]
    assert not any(name in str(rows) for name in task["classes"])

    answer_page(page)
    cli("label", "--classes=a,b", "--exclude", page.with_suffix(".csv"), "--each-channel", calls, tmp_path / "b.html")
    assert sorted(row["id"] for row in rows + rows_of(tmp_path / "b.html")) == sorted(predicted)


def test_only_a_long_recording_is_cut_unasked(cli, calls, tmp_path):
    data, page = shutil.copytree(calls, tmp_path / "data"), tmp_path / "a.html"
    write_wav(data / "short.wav")
    assert "--whole" in cli("label", "--classes=a,b", data, page).err
    assert Counter(bool(row["end"]) for row in rows_of(page)) == {True: 18, False: 1}
    cli("label", "--classes=a,b", "--whole", "--force", data, page)
    assert sorted(row["id"] for row in rows_of(page)) == ["call1", "short"]


@pytest.mark.parametrize("channels", [[1], [1, 2], [0, 2]])
def test_turns_play_their_own_channel_and_the_table_keeps_it(cli, tmp_path, channels):
    call = write_wav(tmp_path / "call.wav", np.column_stack([voice(2, 100 * (n + 1)) for n in range(3)]))
    (rttm := tmp_path / "call.rttm").write_text(
        "".join(f"SPEAKER call {n + 1} 0.5 1 <NA> <NA> s{n} <NA> <NA>\n" for n in channels)
    )
    cli("label", "--classes=a", "--each-channel", "--rttm", rttm, call, page := tmp_path / "a.html")
    heard = {row["speaker"]: pitch_of(own) for row, own in zip(rows_of(page), task_of(page)["sounds"], strict=True)}
    assert heard == {f"s{n}": 100 * (n + 1) for n in channels}
    clips = load_data(write_table(tmp_path / "saved.csv", rows_of(page)))
    assert {clip.speaker: clip.audio.channel for clip in clips} == {f"s{n}": n for n in channels}


def test_speakers_take_turns_and_the_same_command_finds_its_answers_again(cli, tones, tmp_path):
    rows = [row for row in read_rows(tones) if row["speaker"] == "s0" or row["file"].endswith("0.wav")]
    command = "label", "--force", "--classes=a,b", "--count=8", write_table(tones, rows), (page := tmp_path / "a.html")
    cli(*command)
    before = task_of(page)["id"]
    assert set(Counter(row["speaker"] for row in rows_of(page)).values()) == {2}
    cli(*command)
    assert task_of(page)["id"] == before
    write_wav(tones.parent / "s1_low0.wav", voice(0.4, 300))
    cli(*command)
    assert task_of(page)["id"] != before


def test_a_regressor_gives_its_scale(cli, emodb, tmp_path):
    silence = write_wav(tmp_path / "silence.wav", np.zeros(RATE))
    cli("label", "--with=arousal-v1", "--count=2", *emodb[:3], silence, page := tmp_path / "a.html")
    assert "Rate each from 0 to 1." in page.read_text("utf-8")
    assert len({row["file"] for row in rows_of(page)} & set(map(str, emodb))) == 2


@pytest.mark.parametrize("seed", range(5))
def test_the_spread_gives_classes_their_shares_and_reaches_every_cluster(seed):
    random = np.random.default_rng(seed)
    classes, clusters = random.permutation([0] * 80 + [1] * 17 + [2] * 3), random.permutation([0] * 94 + [1, 2, 3] * 2)
    vectors = random.normal(0, 1, (4, 30))[clusters] + random.normal(0, 0.05, (100, 30))
    taken = spread(classes, np.array([2, 1, 1]), random.integers(5, size=100), vectors, 21)
    assert len(set(taken)) == 21 and np.bincount(classes[taken]).tolist() == [12, 6, 3]
    assert set(clusters[spread(np.zeros(100, int), np.ones(1), np.zeros(100), vectors, 4)]) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "name the labels with --classes"),
        ("--classes=a --range=0,1", "do not go together"),
        *((f"--range={bounds}", "lowest and the highest") for bounds in ("1", "2,1", "0,nan", "0,inf", "1,2,3")),
        ("--classes=a --count=2001", "at most 2,000"),
        ("--classes=a --whole --each-channel", "do not go together"),
        ("--classes=a --each-channel --channel=0", "drop --channel"),
        ("--with=emotion-v1,sex-v1", "one classifier"),
        ("--classes=a --exclude=table.csv", "left to label"),
    ],
)
def test_bad_options_write_nothing(refused, tones, options, cause, monkeypatch):
    monkeypatch.chdir(tones.parent)
    assert cause in refused("label", *options.split(), tones, "a.html")
    assert not list(tones.parent.glob("*a.html"))


def test_no_file_is_replaced_and_bad_audio_is_named(cli, refused, tones, tmp_path):
    (page := tmp_path / "a.html").write_text("mine")
    assert "--force" in refused("label", "--classes=a", tones, page) and page.read_text() == "mine"
    assert "must end in .html" in refused("label", "--classes=a", "--force", tones, tones)
    (tones.parent / "s0_low0.wav").write_text("no audio")
    assert "s0_low0.wav" in refused("label", "--classes=a", "--force", tones, page) and page.read_text() == "mine"
    cli("label", "--classes=a", "--force", "--skip-bad", tones, page)
    assert len(rows_of(page)) == 23
    (tmp_path / "wav.scp").write_text(f"one cat {tones.parent / 's0_low1.wav'} |\n")
    assert "cannot point" in refused("label", "--classes=a", "--allow-pipes", tmp_path, tmp_path / "b.html")
