"""The time that `--enrol` adds to `predict`, beside the time to embed its clips. All run in one warm process."""

import contextlib
import io
import statistics
import tempfile
import time
from pathlib import Path

import click

from pyparaling.cli import main as pyparaling
from pyparaling.corpora.emodb import read_emodb
from pyparaling.io.cells import write_csv
from pyparaling.settings.common import DataOptions

CALM_CLIPS, EVERY = 3, 10


def seconds(*arguments):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as said:
        start = time.perf_counter()
        if pyparaling(list(map(str, arguments))):
            raise SystemExit(said.getvalue())
        return time.perf_counter() - start


@click.command()
@click.argument("emodb", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--runs", default=11, show_default=True)
def main(emodb, runs):
    """Enrol three neutral clips of each speaker of EMODB, and label every tenth of the other clips."""
    clips, calm = read_emodb(emodb, DataOptions()), []
    for speaker in sorted({clip.speaker for clip in clips}):
        calm += [clip for clip in clips if (clip.speaker, clip.label) == (speaker, "neutral")][:CALM_CLIPS]
    others = [clip for clip in clips if clip not in calm][::EVERY]
    with tempfile.TemporaryDirectory() as work:
        for name, own in (("calm", calm), ("others", others), ("both", calm + others)):
            write_csv(Path(work, f"{name}.csv"), ["file", "speaker"], ([c.audio.source, c.speaker] for c in own))
        commands = [
            ("predict", "emotion-v1", f"{work}/others.csv"),
            ("predict", "--enrol", f"{work}/calm.csv", "emotion-v1", f"{work}/others.csv"),
            ("predict", "emotion-v1", f"{work}/both.csv"),
            ("embed", "--force", "--model=compact-v3", f"{work}/calm.csv", f"{work}/vectors"),
        ]
        _, *times = ([seconds(*command) for command in commands] for _ in range(runs + 1))  # the first run imports
    plain, enrolled, both, embedding = map(statistics.median, zip(*times, strict=True))
    click.echo(
        f"{len(calm)} calm clips add {enrolled - plain:.2f} s: {(enrolled - plain) / embedding:.2f} × embedding them, "
        f"and {(enrolled - plain) / (both - plain):.2f} × labelling them as further clips"
    )


if __name__ == "__main__":
    main()
