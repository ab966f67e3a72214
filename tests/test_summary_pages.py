"""What `summarize run` writes: its pages, its audio and its table."""

import gc
import resource
import signal
import tracemalloc

import pytest
from summaries import timed_rows, write_planted
from support import COMMAND, read_rows, shell, voice, write_table, write_wav

from pyparaling.io import text as text_files
from pyparaling.summarize import documents as spool
from pyparaling.summarize import page as summary_files


@pytest.fixture(scope="module")
def planted(emodb, tmp_path_factory):
    return write_planted(emodb, tmp_path_factory.mktemp("planted"))


def test_the_page_shows_what_decided(cli, browser, tmp_path):
    rows = [row | {"text": "<b>said"} for row in timed_rows(1)]
    table, run, page = write_table(tmp_path / "t.csv", rows), tmp_path / "run", browser.new_page()

    def tops(selector):
        return page.eval_on_selector_all(selector, "all => all.map(one => one.getBoundingClientRect().top)")

    for options in (["--budget", "25s"], ["--budget", "model"]):
        cli("summarize", "run", *options, "default", table, run)
        page.goto((run / "summary.html").as_uri())
        found = read_rows(run / "sentences.csv")
        lowest = min(float(row["score"]) for row in found if row["selected"] == "1")
        skipped = [row for row in found if row["selected"] == "0" and float(row["score"]) > lowest]
        (line,) = tops(".cut-off")
        assert max(tops("rect.chosen, rect.passed-over")) < line + 0.5
        assert min(tops("rect:not([class])")) > line - 0.5
        assert len(tops("rect.passed-over")) == len(skipped)
        assert page.locator("td.text").first.inner_text() == "<b>said"
        if "25s" in options:
            best = max(skipped, key=lambda row: float(row["score"]))
            earlier = [row for row in found if float(row["score"]) > float(best["score"])]
            left = 25 - sum(float(row["end"]) - float(row["start"]) for row in earlier)
            assert f"only {left:.2f} s of the budget" in page.locator("details.passed-over tr").nth(1).inner_text()
            assert f"{lowest:.3f}" in page.locator(".cut-off").inner_text()


def test_the_page_plays_the_chosen_sentences(cli, planted, browser, tmp_path):
    source = tmp_path / "<b>a #1.wav"
    source.write_bytes(planted[1].with_name("14.wav").read_bytes())
    cli("summarize", "run", "--budget", "30%", "default", source, tmp_path / "run")
    chosen = [row for row in read_rows(tmp_path / "run" / "sentences.csv") if row["selected"] == "1"]
    (labels,) = (tmp_path / "run").glob("*.labels.txt")
    assert [float(line.split("\t")[0]) for line in labels.read_text().splitlines()] == [
        float(r["start"]) for r in chosen
    ]
    page = browser.new_page()
    page.goto((tmp_path / "run" / "summary.html").as_uri())
    assert page.locator("rect.chosen").count() == len(chosen)
    page.locator("details.chosen button", has_text="Play").nth(1).click()
    page.wait_for_selector("tr.playing")
    assert page.evaluate("document.querySelector('audio').currentTime") >= float(chosen[0]["end"]) - float(
        chosen[0]["start"]
    )


def test_memory_follows_the_longest_document_and_pages_are_bounded(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(summary_files, "SENTENCES_PER_PAGE", 200)
    monkeypatch.setattr(spool, "_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 10_000)
    peaks = []
    for documents in (2, 10, 30):  # the first run fills the caches
        rows = sorted(timed_rows(documents, 100), key=lambda row: row["start"])  # this mixes the documents
        table, out = write_table(tmp_path / "t.csv", [row | {"note": "x" * 500} for row in rows]), tmp_path / "run"
        gc.collect()  # otherwise the peak depends on what ran before
        tracemalloc.start()
        cli("summarize", "run", "--budget", 0.2, "default", table, out)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / 2000 < 200  # bytes for each further row, which holds over 500
    assert [row["start"] for row in read_rows(out / "sentences.csv")] == [str(row["start"]) for row in rows]
    pages = [(out / name).read_text() for name in ["summary.html", *(f"summary-{n}.html" for n in range(2, 16))]]
    assert [page.count("<rect") for page in pages] == [200] * 15
    assert 'href="./summary-2.html"' in pages[0]
    assert "Next" not in pages[-1]


def test_a_corrected_table_is_not_overwritten(cli, refused, tmp_path):
    command = ["summarize", "run", "default", write_table(tmp_path / "t.csv", timed_rows(1)), tmp_path / "run"]
    cli(*command)
    path = tmp_path / "run" / "sentences.csv"
    original = path.read_text()
    path.write_text(corrected := original.replace(",0\n", ",1\n", 1))
    assert all(part in refused(*command) for part in ("sentences.csv", "--force"))
    assert path.read_text() == corrected != original
    cli(*command, "--force")
    assert path.read_text() == original


def test_a_full_disk_gives_one_line_with_the_path(tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    write_wav(tmp_path / "a.wav", voice(10))
    table = write_table(tmp_path / "t.csv", [{"document": "d", "file": "a.wav", "start": 0, "end": 10}])
    command = [*COMMAND, "summarize", "run", "--budget", 1, "default", table, tmp_path / "run"]
    (line,) = shell(*command, status=1, preexec_fn=small_disk).err.splitlines()
    assert line.startswith(f"error: {tmp_path / 'run'}: ")
    assert not (tmp_path / "run").exists()
