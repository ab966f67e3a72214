"""Stage 1: one table from PVQD's spreadsheets, with a row for each time that a clinician rated a recording."""

import re
from pathlib import Path

import click

from pyparaling.data.walk import audio_files
from pyparaling.io.cells import write_csv
from pyparaling.io.tables import Row, read_table
from pyparaling.runtime.errors import InputError, some_of

SCALES = ("severity", "breathiness", "roughness", "strain", "pitch", "loudness")
MISTYPED = {"ST1001": "SJ1001", "ST2004": "SJ2004"}  # in the ratings; the recordings and the demographics have SJ
SEXES = {"f": "female", "m": "male"}


def speaker_in(name: str) -> str | None:
    """The letters name the site. Their case varies, and so does what follows the number."""
    match = re.match(r"[A-Z]+\d+", name.upper())
    return MISTYPED.get(match[0], match[0]) if match else None


def rows_by_speaker(corpus: Path, name: str, column: str) -> dict[str, Row]:
    sheet = next((path for path in sorted(corpus.rglob("*.xlsx")) if path.name.lower() == name.lower()), None)
    if sheet is None:
        raise InputError(f"{corpus}: holds no {name}; give --pvqd the folder of the whole corpus")
    return {speaker: row for row in read_table(sheet, [column]).rows if (speaker := speaker_in(row.get(column) or ""))}


def list_ratings(corpus: Path, out: Path) -> None:
    people = rows_by_speaker(corpus, "Demographics.xlsx", "Participant ID")
    sheets = [rows_by_speaker(corpus, f"cape_v_{scale}_only.xlsx", "File") for scale in SCALES]
    files = {speaker: file for file in audio_files(corpus) if (speaker := speaker_in(file.name))}
    rated = set(people).intersection(*sheets)
    if not (speakers := sorted(rated & files.keys())):
        raise InputError(f"{corpus}: holds none of the recordings; give --pvqd the folder of the whole corpus")
    rows = []
    for speaker in speakers:
        sex = SEXES.get((people[speaker].get("Gender") or " ")[0].lower())
        facts = [speaker, str(files[speaker]), speaker, speaker.rstrip("0123456789"), sex, people[speaker].get("Age")]
        for rater, time in ((rater, time) for rater in (1, 2, 3, 4) for time in (1, 2)):
            ratings = [sheet[speaker].number(f"Rater {rater} Time {time}") for sheet in sheets]
            if any(rating is not None for rating in ratings):
                rows.append([*facts, rater, *ratings])
    out.parent.mkdir(parents=True, exist_ok=True)
    write_csv(out, ["id", "file", "speaker", "site", "sex", "age", "rater", *SCALES], rows)
    print(f"{len(speakers)} recordings (published: 296), with {len(rows)} ratings on each scale")
    if unmatched := sorted(rated ^ files.keys()):
        print(f"Left out, for lack of a recording or of ratings: {some_of(unmatched, 10)}")


@click.command()
@click.argument("corpus", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
def main(corpus: Path, out: Path) -> None:
    try:
        list_ratings(corpus, out)
    except InputError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
