"""The time until a page of `label` plays its first clip, beside that of a page with one clip."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import click
from playwright.sync_api import sync_playwright

from pyparaling.cli import main as pyparaling

RUNS = 5


def seconds_to_open(browser, page):
    with browser.new_context() as context:  # which has nothing cached
        tab, start = context.new_page(), time.perf_counter()
        tab.goto(page.as_uri())
        tab.keyboard.press("Enter")
        tab.wait_for_function("document.querySelector('audio').currentTime > 0")
        return time.perf_counter() - start


@click.command()
@click.argument("data", type=click.Path(exists=True))
@click.option("--clips", default=200, show_default=True)
def main(data, clips):
    """Open pages of DATA's clips in Chromium."""
    with tempfile.TemporaryDirectory() as work, sync_playwright() as driver:
        pages = [Path(work, f"{count}.html") for count in (1, clips)]
        for page in pages:
            if status := pyparaling(["label", "--classes=calm,angry", f"--count={page.stem}", data, str(page)]):
                raise SystemExit(status)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        runs = [[seconds_to_open(browser, page) for page in pages] for _ in range(RUNS)]
        one, full = map(statistics.median, zip(*runs, strict=True))
        megabytes = pages[1].stat().st_size / 1e6
    click.echo(f"{clips} clips, {megabytes:.1f} MB: {full:.2f} s, {full / one:.1f} × a page of one clip")


if __name__ == "__main__":
    main()
