"""The three pages in two browsers: playback, paper, and the width of a phone."""

import re
import shutil

import numpy as np
import pytest
import soundfile
from support import RATE, blobs, read_json, read_rows, run, shell, write_scored, write_table, write_wav

pytestmark = pytest.mark.slow
MANY = [f"{word}{number}" for word in ("disappointment", "awe") for number in range(10)]
UNFOLD = "document.querySelectorAll('details').forEach(one => one.open = true)"
PLAYER = "document.querySelector('{}')"


@pytest.fixture(scope="module")
def pages(emodb, tmp_path_factory):
    """Twelve calls, of which one has no turns; a report on segments of one of them; and its summary."""
    folder = tmp_path_factory.mktemp("pages")
    angry, sad = ([soundfile.read(p)[0][: 2 * RATE] for p in emodb if p.name[5] == code] for code in "WT")
    turns = []
    for number in range(1, 13):
        first = (angry if number == 7 else sad)[number]
        # Without a sound card, Firefox takes a pause in a file's last two seconds for its end. Hence the silence.
        parts = np.resize(first, 2 * RATE), np.resize(sad[0], 2 * RATE), np.zeros(2 * RATE)
        write_wav(folder / f"calls/Gespräch {number}.wav", np.concatenate(parts))
        names = [f"SPEAKER_OF_THE_FIRST_SESSION_{n}" for n in range(2)]
        turns += [
            f"SPEAKER Gespräch_{number} 1 {2 * n} 2 <NA> <NA> {names[n]} <NA> <NA>\n" for n in range(2) if number != 3
        ]
    turns.append(f"SPEAKER Gespräch_1 1 3 1 <NA> <NA> {names[0]} <NA> <NA>\n")
    (folder / "turns.rttm").write_text("".join(turns), "utf-8")
    run(
        "predict",
        "emotion-v1,arousal-v1",
        folder / "calls",
        "--rttm",
        folder / "turns.rttm",
        "--html",
        folder / "calls.html",
    )

    vectors, labels, who = blobs(speakers=8, each=8, classes=2)
    labels[::9] = 1 - labels[::9]
    table, scp = write_scored(folder, vectors, np.array(["well", "ill"])[labels], who)
    talk = write_wav(folder / "my talk.wav", np.concatenate([np.pad(clip, RATE // 2) for clip in angry[:8]]))
    rows = [
        row
        | {"id": f"u{n:05}", "file": folder / f"{row['speaker']}.wav", "start": 1 + n % 8, "end": 1.4 + n % 8}
        | {"clinic": f"the university hospital of the {'northern' if n < 32 else 'southern'} district"}
        for n, row in enumerate(read_rows(table))
    ]
    for speaker in {row["speaker"] for row in rows}:
        write_wav(folder / f"{speaker}.wav", np.random.default_rng(list(speaker.encode())).normal(0, 0.1, 10 * RATE))
    run("evaluate", "--no-audit", "--positive=ill", "--by=clinic", write_table(table, rows), scp, folder / "study")

    vectors, labels, who = blobs(speakers=3, each=40, classes=20)
    (folder / "many").mkdir()
    run("evaluate", *write_scored(folder / "many", vectors, np.array(MANY)[labels], who), folder / "many/out")

    sentences = [
        {"document": "my talk", "file": talk, "start": 3 * n, "end": 3 * n + 1 + n / 9, "text": f"sentence {n} " * 9}
        for n in range(7)
    ]
    run("summarize", "run", "--budget=4.9s", "default", write_table(folder / "s.csv", sentences), folder / "summary")
    return folder


def test_all_pages_play_print_and_fit_a_phone(viewer, pages, tmp_path):
    """One test, since a browser takes longer to start than to check a page."""
    for check in (check_timeline, check_report, check_many_classes, check_summary):
        check(viewer, pages, tmp_path)


def check_timeline(viewer, pages, tmp_path):
    viewer.open(pages / "calls.html")
    assert viewer.texts(".call h2") == [f"Gespräch {number}" for number in range(1, 13)]
    assert "has no turns for this recording" in viewer.texts("#overview tbody tr")[4]
    assert viewer.texts("#call1 .curve span")[:2] == ["1 arousal", "0"]
    swatches = "[...document.querySelectorAll('#call1 .legend .swatch')].map(one => getComputedStyle(one))"
    assert len(set(viewer.js(f"{swatches}.map(style => style.backgroundColor)"))) == 4
    assert set(viewer.js(f"{swatches}.map(style => style.forcedColorAdjust)")) == {"none"}
    viewer.click("#overview th", viewer.texts("#overview th").index("highest arousal"))
    assert viewer.texts("#overview td")[0] == "Gespräch 7"
    viewer.click("#overview a[data-segment]")
    player = PLAYER.format("#call7 audio")
    viewer.wait_for(f"{player}.played.length && {player}.paused")
    assert 1.95 < viewer.js(f"{player}.currentTime") < 3.5 and len(viewer.texts("#call7 audio")) == 1
    assert 30 < float(viewer.js("document.querySelector('#call7 .playhead').style.left").removesuffix("%")) < 60
    assert viewer.js("document.activeElement.matches('#call7 .bar')")
    viewer.js("dispatchEvent(new KeyboardEvent('keydown', {key: 'Escape'}))")
    assert viewer.js("document.activeElement.matches('#overview a[data-segment]')")
    curves = viewer.js("[...document.querySelectorAll('#call1 path')].map(path => path.getAttribute('d'))")
    assert [curve.count("M") for curve in curves] == [2, 1] and "L" not in curves[0]  # a pause between two turns
    viewer.click("#moments th", (column := viewer.texts("#moments th").index("angry")))
    sureness = list(map(float, viewer.texts(f"#moments tbody td:nth-child({column + 2})")))
    assert len(sureness) == 23 and sureness == sorted(sureness, reverse=True)
    assert viewer.texts("#moments tbody td")[0] == "Gespräch 7"
    assert "Gespräch 12" in viewer.printed(tmp_path / "calls.pdf")
    viewer.open(pages / "calls.html", 375)
    assert viewer.js("(document.querySelector('.wide').scrollLeft = 999, document.querySelector('.wide').scrollLeft)")
    names = viewer.js("[...document.querySelector('tbody tr').cells].map(cell => cell.getBoundingClientRect().left)")
    assert 0 < names[0] < names[1] < 150 < names[-1] < 375
    viewer.click("#overview a")
    assert viewer.js("document.documentElement.scrollWidth <= innerWidth")
    assert viewer.js("[...document.querySelectorAll('#call1 .name')].every(one => one.scrollWidth <= one.clientWidth)")


def check_report(viewer, pages, tmp_path):
    viewer.open(pages / "study/report.html")
    assert not viewer.texts("details[open]") and len(viewer.texts("#answer img")) == 1
    assert viewer.js("document.querySelector('#answer').getBoundingClientRect().bottom < 800")
    viewer.js(UNFOLD)
    assert not viewer.overflowing("td") and viewer.js(
        "[...document.querySelectorAll('.wide')].every(one => one.scrollWidth <= one.clientWidth + 1)"
    )
    viewer.open(pages / "study/report.html")
    paper = viewer.printed(tmp_path / "report.pdf")
    for group in read_json(pages / "study/results.json")["subgroups"]:
        assert f"{group['intervals']['specificity'][0]:.1f}" in paper
    assert "Clips of each class by speaker" in paper and "This report was made by" in paper  # both are folded
    viewer.open(pages / "study/report.html", 375)
    viewer.js(UNFOLD)
    assert not viewer.overflowing("img, #systems td") and viewer.js(
        "document.documentElement.scrollWidth <= innerWidth"
    )


def check_many_classes(viewer, pages, tmp_path):
    viewer.open(pages / "many/out/report.html")
    paper = viewer.printed(tmp_path / "many.pdf")
    for name, recall in read_json(pages / "many/out/results.json")["recall"].items():
        assert re.search(rf"\b{name} (\w+ )?6 {recall:.1f}", paper)
    # A browser shrinks all type if a table is too wide. A line of DejaVu Sans is 1.17 times as high as its size.
    words = shell("pdftotext", "-bbox", tmp_path / "many.pdf", "-").out
    boxes = re.findall(r'yMin="([\d.]+)" xMax="[\d.]+" yMax="([\d.]+)">(?:recall|speaker|awe9)<', words)
    assert len(boxes) > 10 and min(float(bottom) - float(top) for top, bottom in boxes) > 7 * 1.17
    viewer.js(UNFOLD)
    lines = "(cell => { const text = new Range(); text.selectNodeContents(cell); return text.getClientRects().length })"
    assert (
        viewer.js(
            f"[...document.querySelectorAll('th span')].filter(th => !/ /.test(th.textContent) && {lines}(th) > 1)"
        )
        == []
    )
    assert "This study cannot tell" in paper.partition("Likely wrong labels")[2]


def check_summary(viewer, pages, tmp_path):
    rows = read_rows(pages / "summary/sentences.csv")
    assert soundfile.info(pages / "summary/my talk.summary.wav").duration <= 4.9
    viewer.open(pages / "summary/summary.html", 375)
    other = max(number for number, row in enumerate(rows) if row["selected"] == "0")
    viewer.click(f"rect[data-sentence='{other}']")
    viewer.wait_for(f"{PLAYER.format('.all audio')}.played.length")
    assert f"sentence {other}" in viewer.texts("tr.found")[0] and not viewer.overflowing("td")
    assert viewer.js("document.activeElement.matches('tr.found button')")
    viewer.click("details.passed-over button")
    viewer.wait_for("document.querySelector('details.passed-over tr.playing') !== null")
    viewer.click("details.passed-over button[data-sentence]")
    viewer.click("#back")
    assert viewer.js("document.activeElement.matches('details.passed-over button')")
    for row in viewer.js("[...document.querySelectorAll('details.passed-over tr')].slice(1).map(row => row.innerText)"):
        seconds, left = re.search(r"\s(\d\.\d\d)\s.*only (\S+) s", row, re.DOTALL).groups()
        assert float(left) < float(seconds)
    viewer.open(type(pages)(shutil.copy(pages / "summary/summary.html", tmp_path)))
    assert "one folder" in viewer.wait_for("document.querySelector('[role=alert]')?.textContent")
    assert "my talk" in viewer.printed(tmp_path / "summary.pdf")


def test_errors_are_in_the_order_of_their_posteriors_and_can_be_found(pages):
    errors, page = read_json(pages / "study/results.json")["errors"], (pages / "study/report.html").read_text()
    for kind in (True, False):
        posteriors = [error["posterior"] for error in errors if error["doubtful_label"] == kind]
        assert posteriors == sorted(posteriors, reverse=True)
    assert f"</b> of {errors[0]['speaker']} is" in page and f"{errors[0]['speaker']}.wav, from 0:0" in page


def test_the_report_names_the_method_of_each_interval(pages):
    page = (pages / "study/report.html").read_text()
    assert page.count("jackknife") == 1 and "Korn and Graubard" in page and "DeLong" in page


def test_a_warning_names_a_recording_as_its_file_is_named(cli, tmp_path):
    silence = write_wav(tmp_path / "my vidéo.wav", np.zeros(RATE))
    for options in ([], ["--segments"]):
        assert ": my vidéo\n" in cli("predict", *options, "sex-v1", silence).err


def test_documents_of_like_names_keep_their_own_files(cli, tmp_path):
    rows = [{"document": name, "start": n, "end": n + 1} for n, name in enumerate(["a/b", "a_b", "A:b"])]
    cli("summarize", "run", "--budget=1", "default", write_table(tmp_path / "t.csv", rows), tmp_path / "out")
    starts = [(tmp_path / f"out/{stem}.labels.txt").read_text()[0] for stem in ("a_b", "a_b (2)", "A_b (3)")]
    assert starts == ["0", "1", "2"]


def test_held_vowels_get_no_speech_rate(cli, tones, tmp_path):
    cli("compare", "--model=fbank", tones, tmp_path / "out")
    measures = [row["measure"] for row in read_rows(tmp_path / "out/tables/measures.csv")]
    assert "jitter (%)" in measures and not any("speech rate" in name for name in measures)
    assert "No clip has a speech rate" in (tmp_path / "out/report.html").read_text()


def test_a_report_of_a_regression_names_its_target(cli, tmp_path):
    vectors, labels, who = blobs()
    table, scp = write_scored(tmp_path, vectors, labels, who, age=20 + 10 * labels)
    said = cli("evaluate", "--regression", "--label-column=age", table, scp, tmp_path / "out").out
    assert "It predicts age, which ranges from 20 to 40." in said
    assert read_rows(tmp_path / "out/tables/data.csv")[0]["target"] == "age"


def test_the_summary_of_silence_says_so_under_the_name_that_was_typed(cli, tmp_path):
    cli("summarize", "run", "default", write_wav(tmp_path / "my vidéo.wav", np.zeros(99 * RATE)), tmp_path / "out")
    page = (tmp_path / "out/summary.html").read_text("utf-8")
    assert "<h2>my vidéo</h2>" in page and "No speech was found" in page
    assert (tmp_path / "out/my vidéo.labels.txt").is_file()
