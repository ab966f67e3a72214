"""The three pages in two browsers: playback, paper, and the width of a phone."""

import shutil

import numpy as np
import pytest
import soundfile
from browsers import Chromium, Firefox
from support import RATE, blobs, read_json, read_rows, shell, write_scored, write_table, write_wav

from pyparaling.cli import main
from pyparaling.report.figures import shortened

pytestmark = pytest.mark.slow
PLAYER = "document.querySelector('{}')"


def run(*arguments):
    assert not main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def pages(emodb, tmp_path_factory):
    """Twelve calls, of which one has no turns; a report on segments of one of them; and its summary."""
    folder = tmp_path_factory.mktemp("pages")
    angry, sad = ([soundfile.read(p)[0][: 2 * RATE] for p in emodb if p.name[5] == code] for code in "WT")
    turns = []
    for number in range(1, 13):
        first = (angry if number == 7 else sad)[number]
        write_wav(
            folder / f"calls/Gespräch {number}.wav", np.r_[np.resize(first, 2 * RATE), np.resize(sad[0], 2 * RATE)]
        )
        names = [f"SPEAKER_OF_THE_FIRST_SESSION_{n}" for n in range(2)]
        turns += [
            f"SPEAKER Gespräch_{number} 1 {2 * n} 2 <NA> <NA> {names[n]} <NA> <NA>\n" for n in range(2) if number != 3
        ]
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

    sentences = [
        {"document": "my talk", "file": talk, "start": 3 * n, "end": 3 * n + 1 + n / 9, "text": f"sentence {n} " * 9}
        for n in range(7)
    ]
    run("summarize", "run", "--budget=4s", "default", write_table(folder / "s.csv", sentences), folder / "summary")
    return folder


@pytest.fixture(params=["chromium", "firefox"])
def viewer(request, program, tmp_path):
    program("pdftotext")
    if request.param == "chromium":
        yield Chromium(request.getfixturevalue("browser"))
    else:
        yield (firefox := Firefox(program("firefox-esr"), tmp_path))
        firefox.close()


def test_all_pages_play_print_and_fit_a_phone(viewer, pages, tmp_path):
    """One test, since a browser takes longer to start than to check a page."""
    for check in (check_timeline, check_report, check_summary):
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
    assert "Gespräch 12" in viewer.printed(tmp_path / "calls.pdf")
    viewer.open(pages / "calls.html", 375)
    viewer.click("#overview a")
    assert viewer.js("document.documentElement.scrollWidth <= innerWidth")
    assert viewer.js("[...document.querySelectorAll('#call1 .name')].every(one => one.scrollWidth <= one.clientWidth)")


def check_report(viewer, pages, tmp_path):
    viewer.open(pages / "study/report.html")
    assert not viewer.overflowing("td") and viewer.js(
        "[...document.querySelectorAll('.wide')].every(one => one.scrollWidth <= one.clientWidth + 1)"
    )
    player = PLAYER.format("audio")
    start = float(viewer.js(f"{player}.dataset.start"))
    for _ in range(2):
        viewer.js(f"{player}.play() && true")
        viewer.wait_for(f"{player}.paused")
        assert start + 0.35 < viewer.js(f"{player}.currentTime") < start + 1.5
    paper = viewer.printed(tmp_path / "report.pdf")
    for group in read_json(pages / "study/results.json")["subgroups"]:
        assert f"{group['intervals']['specificity'][0]:.1f}" in paper
    assert paper.count("Clips of each class by speaker") == 2  # the folded table has its caption too
    viewer.open(pages / "study/report.html", 375)
    assert not viewer.overflowing("img") and viewer.js("document.documentElement.scrollWidth <= innerWidth")
    (tmp_path / "moved").mkdir()
    viewer.open(type(pages)(shutil.copy(pages / "study/report.html", tmp_path / "moved")))
    viewer.js(f"{player}.play().catch(() => 0) && true")
    assert "--embed-audio" in viewer.wait_for("document.querySelector('[role=alert]')?.textContent")


def check_summary(viewer, pages, tmp_path):
    rows = read_rows(pages / "summary/sentences.csv")
    assert soundfile.info(pages / "summary/my talk.summary.wav").duration <= 4
    viewer.open(pages / "summary/summary.html", 375)
    other = max(number for number, row in enumerate(rows) if row["selected"] == "0")
    viewer.click(f"rect[data-sentence='{other}']")
    viewer.wait_for(f"{PLAYER.format('.all audio')}.currentTime > {3 * other + 0.1}")
    assert f"sentence {other}" in viewer.texts("tr.found")[0] and not viewer.overflowing("td")
    viewer.open(type(pages)(shutil.copy(pages / "summary/summary.html", tmp_path)))
    assert "one folder" in viewer.wait_for("document.querySelector('[role=alert]')?.textContent")
    assert "my talk" in viewer.printed(tmp_path / "summary.pdf")


def test_errors_are_in_the_order_of_their_posteriors_and_can_be_found(pages):
    errors, page = read_json(pages / "study/results.json")["errors"], (pages / "study/report.html").read_text()
    for kind in (True, False):
        posteriors = [error["posterior"] for error in errors if error["doubtful_label"] == kind]
        assert posteriors == sorted(posteriors, reverse=True)
    assert f"</b> of {errors[0]['speaker']} is" in page and f"{errors[0]['speaker']}.wav, from 0:0" in page


def test_the_heat_map_has_a_scale_and_the_map_a_legend(pages, program):
    heat, dots = (shell(program("pdftotext"), pages / f"study/figures/{n}.pdf", "-").out for n in ("confusion", "map"))
    speakers = [own["speaker"] for own in read_json(pages / "study/results.json")["by_speaker"]]
    assert "share of the true class" in heat and {"ill", "well", *speakers} <= set(dots.split())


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


@pytest.mark.parametrize("seed", range(20))
def test_shortened_names_stay_apart(seed):
    random = np.random.default_rng(seed)
    words = ["a long shared stretch of words ", "x", "y_", "1", "2 "]
    names = list({"".join(random.choice(words, random.integers(1, 6))) + "." for _ in range(8)})
    assert len(set(shortened(names))) == len(names)
