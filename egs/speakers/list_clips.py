"""Stage 1: one table of the speakers of several corpora."""

from pathlib import Path

import click

from pyparaling.data.loading import load_data
from pyparaling.io.cells import write_csv
from pyparaling.settings.common import DataOptions

EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)


@click.command()
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--librispeech", type=EXISTING, required=True)
@click.option("--common-voice", type=EXISTING)
@click.option("--speechocean", type=EXISTING)
def main(out: Path, librispeech: Path, common_voice: Path | None, speechocean: Path | None) -> None:
    sources = [("librispeech", librispeech, DataOptions())]
    if common_voice:  # a contributor has the same id in every language
        by_client = DataOptions(columns={"speaker": "client_id"})
        sources += [("common_voice", table, by_client) for table in sorted(common_voice.glob("*/validated.tsv"))]
        if len(sources) == 1:
            raise click.ClickException(f"--common-voice: no folder in {common_voice} holds a validated.tsv")
    if speechocean:
        sources += [("speechocean", speechocean / split, DataOptions()) for split in ("train", "test")]
    rows = [
        [f"{name}/{clip.key}", clip.audio.source, f"{name}/{clip.speaker}"]
        for name, source, options in sources
        for clip in load_data(source, options)
    ]
    write_csv(out, ["id", "file", "speaker"], rows)
    print(f"{len(rows)} clips of {len({speaker for *_, speaker in rows})} speakers")


if __name__ == "__main__":
    main()
