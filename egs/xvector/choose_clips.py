"""Stage 2: a table of the aligned clips, so that the hybrid and the x-vectors train on the same speech."""

from pathlib import Path

import click

from pyparaling.data.loading import load_data
from pyparaling.hmm.aligner import ALIGNMENT_FILE
from pyparaling.io.ark import read_index
from pyparaling.io.cells import write_csv
from pyparaling.io.stored import read_record
from pyparaling.settings.common import DataOptions


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("alignments", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--every", default=1, type=click.IntRange(1), help="Keep every Nth clip of each training speaker.")
def main(data: Path, alignments: Path, out: Path, every: int) -> None:
    aligned, held_out = (
        read_index(alignments / "ali.scp"),
        read_record(alignments / ALIGNMENT_FILE, "alignment")["held_out"],
    )
    by_speaker: dict[str, list[list[str]]] = {}
    for clip in load_data(data, DataOptions()):
        if clip.key in aligned and clip.speaker:
            by_speaker.setdefault(clip.speaker, []).append([clip.key, clip.audio.source, clip.speaker])
    rows = (row for speaker, own in by_speaker.items() for row in own[:: 1 if speaker in held_out else every])
    write_csv(out, ["id", "file", "speaker"], rows)


if __name__ == "__main__":
    main()
