"""Stage 1: tables of the Saarbrücken Voice Database's sentence, of all speakers and of those paired by sex and age."""

import csv
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import av
import click
import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment

from pyparaling.corpora.known import fetch
from pyparaling.io.cells import write_csv
from pyparaling.runtime.errors import InputError

SESSIONS_URL = "https://stimmdb.coli.uni-saarland.de/data/voice_data.csv"
AUDIO_URL = "https://zenodo.org/records/16874898/files"
HEALTHY, DIAGNOSES = "healthy", ("Laryngitis", "Hyperfunktionelle Dysphonie", "Vox senilis")
COLUMNS = ("AufnahmeID", "AufnahmeTyp", "AufnahmeDatum", "SprecherID", "Geburtsdatum", "Geschlecht", "Pathologien")
# The files of 713 are cut short. In the others, the microphone and the electroglottograph were swapped.
FAULTY_SESSIONS = {"139", "141", "713", "980", "1697"}
MOST_YEARS_APART, FOLDS = 3, 10


class Speaker(NamedTuple):
    id: str  # of the session
    file: Path
    speaker: str
    label: str
    diagnosis: str
    sex: str
    age: int


def download_audio(folder: Path) -> None:
    """Of each archive, only the sentence is kept."""
    for name in (HEALTHY, *DIAGNOSES):
        if not (folder / name).is_dir():
            fetch(f"{AUDIO_URL}/{quote(name)}.zip", archive := folder / f"{name}.zip")
            with zipfile.ZipFile(archive) as files:
                draft = folder / f"{name}.part"
                files.extractall(draft, [own for own in files.namelist() if own.endswith("-phrase.nsp")])
            draft.rename(folder / name)
            archive.unlink()


def read_speakers(sessions: Path, audio: Path) -> Iterator[Speaker]:
    """Each one's first session that has the sentence, and that is healthy or has one of the diagnoses."""
    paths = sorted(path for path in audio.rglob("*-phrase.*") if path.suffix in (".nsp", ".wav"))
    files = {path.stem.removesuffix("-phrase"): path.resolve() for path in paths}
    with sessions.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
        table, seen = csv.DictReader(stream, restval=""), set()
        if lacking := [name for name in COLUMNS if name not in (table.fieldnames or ())]:
            raise InputError(f"{sessions}: has no column {lacking[0]}; give the table of {SESSIONS_URL}")
        rows = sorted(([row[name].strip() for name in COLUMNS] for row in table), key=lambda row: row[2])
    for session, kind, day, speaker, birthday, sex, pathologies in rows:
        found = [HEALTHY] if kind == "n" else [name for name in DIAGNOSES if name in pathologies.split(", ")]
        if found and session in files and session not in FAULTY_SESSIONS and speaker not in seen:
            seen.add(speaker)
            try:
                age = int((date.fromisoformat(day) - date.fromisoformat(birthday)).days / 365.25)
                label, sex = HEALTHY if kind == "n" else "disorder", {"w": "female", "m": "male"}[sex]
            except (ValueError, KeyError) as error:
                raise InputError(
                    f"{sessions}: session {session} needs dates as 1997-11-20, and the sex w or m"
                ) from error
            yield Speaker(session, files[session], speaker, label, found[0], sex, age)


def as_wav(path: Path, folder: Path) -> Path:
    """The official files are in Kay Elemetrics' format. One that was converted before keeps its date."""
    if path.suffix == ".wav":
        return path
    if not (wav := folder.resolve() / f"{path.stem}.wav").exists() or wav.stat().st_mtime < path.stat().st_mtime:
        with av.open(str(path), format="nsp") as file:
            samples = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
            folder.mkdir(exist_ok=True)
            soundfile.write(draft := folder / "draft.wav", samples, file.streams.audio[0].rate)
        draft.rename(wav)
    return wav


def paired(speakers: Sequence[Speaker]) -> list[Speaker]:
    """As many pairs of a patient and a healthy speaker as can be made, with the least difference in age."""
    patients, controls = ([own for own in speakers if own.label == label] for label in ("disorder", HEALTHY))
    years = np.array([[abs(a.age - b.age) if a.sex == b.sex else np.inf for b in controls] for a in patients])
    allowed = years <= MOST_YEARS_APART
    pairs = zip(*linear_sum_assignment(np.where(allowed, years, MOST_YEARS_APART * len(speakers))), strict=True)
    return [own for row, column in pairs if allowed[row, column] for own in (patients[row], controls[column])]


@click.command()
@click.option("--svd", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--sessions", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("downloads", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
def main(svd: Path | None, sessions: Path | None, downloads: Path, out: Path) -> None:
    for folder in (downloads, out):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        if not sessions and not (sessions := downloads / "voice_data.csv").exists():
            fetch(SESSIONS_URL, draft := sessions.with_suffix(".part"))
            draft.rename(sessions)
        if not svd:
            download_audio(svd := downloads)
        speakers = [own._replace(file=as_wav(own.file, out / "audio")) for own in read_speakers(sessions, svd)]
        if len({own.label for own in speakers}) < 2:
            raise InputError(f"{svd}: needs files such as 1-phrase.nsp or .wav, of patients and of healthy speakers")
    except (InputError, zipfile.BadZipFile, av.FFmpegError) as error:
        raise click.ClickException(str(error)) from error
    # A pair shares a fold. Otherwise sex and age would point to one label in training, and to the other in the test.
    in_folds = [[*own, 1 + place // 2 % FOLDS] for place, own in enumerate(paired(speakers))]
    write_csv(out / "unpaired.csv", Speaker._fields, speakers)
    write_csv(out / "paired.csv", [*Speaker._fields, "fold"], in_folds)
    patients = sum(own.label != HEALTHY for own in speakers)
    click.echo(f"{patients} patients and {len(speakers) - patients} healthy speakers make {len(in_folds) // 2} pairs")


if __name__ == "__main__":
    main()
