"""Stage 1: a table of clips for each extractor. The column `source` names the corpus, and `use` is train or check."""

import csv
import random
from collections.abc import Iterator
from pathlib import Path

import click

from pyparaling.corpora.known import CORPORA
from pyparaling.data.loading import load_data
from pyparaling.io.cells import write_csv
from pyparaling.settings.common import DataOptions

HEADER = ["id", "file", "speaker", "label", "source", "use", "sex", "intensity"]
EMOTIONS = {"anger": "angry", "happiness": "happy", "sadness": "sad"} | {
    n: n for n in ("angry", "happy", "sad", "neutral")
}
EMODB_MEN = ("03", "10", "11", "12", "15")
# The most clips of each source. The large extractor is slow, and needs few.
LIMITS = {
    "compact": {"common_voice": 3000, "audiobooks": 600, "librispeech": 400},
    "large": {
        "cremad": 2400,
        "resd": 400,
        "common_voice": 500,
        "audiobooks": 0,
        "librispeech": 150,
        "intensities": 0,
        "turevdb": 600,
        "banglaser": 0,
    },
}
# The large extractor's sample for enrolment: some ordinary speech, and whole speakers to check on.
LIMITS["speakers"] = LIMITS["large"] | dict.fromkeys(["cremad", "emodb", "resd", "librispeech"], 0)
LIMITS["speakers"] |= {"common_voice": 150, "ravdess": 336, "banglaser": 420}
Row = dict[str, str]


def acted(name: str, folder: Path) -> Iterator[Row]:
    """CREMA-D's sentence with marked intensities is kept for checking arousal. TurEV-DB says calm for neutral."""
    for clip in CORPORA[name].read(folder, DataOptions()):
        label = "neutral" if (name, clip.label) == ("turevdb", "calm") else EMOTIONS.get(clip.label or "")
        row = {"file": clip.audio.source, "speaker": clip.speaker or "", "source": name, **clip.columns}
        if name == "emodb":
            row["sex"] = "male" if clip.speaker in EMODB_MEN else "female"
        if name == "cremad" and row["intensity"] != "unspecified":
            row["source"] = "intensities"
        if label:
            yield row | {"label": label}


def resd(folder: Path) -> Iterator[Row]:
    """It names no speakers, so each dialogue stands for one."""
    files = {path.stem: path for path in folder.rglob("*.wav")}
    for table in sorted(folder.glob("*.csv")):
        for row in csv.DictReader(table.read_text("utf-8").splitlines()):
            if label := EMOTIONS.get(row["emotion"]):
                yield {"file": str(files[row["name"]]), "speaker": row["name"][:2], "label": label, "source": "resd"}


def banglaser(folder: Path) -> Iterator[Row]:
    """The third number of a name is the emotion, and the last is the speaker."""
    for path in sorted(folder.rglob("*.wav")):
        numbers = path.stem.split("-")
        if label := {"01": "happy", "02": "sad", "03": "angry", "05": "neutral"}.get(numbers[2]):
            yield {"file": str(path), "speaker": numbers[-1], "label": label, "source": "banglaser"}


def common_voice(folder: Path) -> Iterator[Row]:
    """One clip of each speaker."""
    speakers = {}
    for table in sorted(folder.glob("*/validated.tsv")):
        for clip in load_data(table, DataOptions(columns={"speaker": "client_id"})):
            sex = clip.columns.get("gender", "").partition("_")[0]  # later versions write male_masculine
            row = {"file": clip.audio.source, "sex": sex if sex in ("female", "male") else "", "source": "common_voice"}
            speakers.setdefault(clip.speaker, row | {"speaker": (clip.speaker or "")[:16]})
    return iter(speakers.values())


def librispeech(folder: Path) -> Iterator[Row]:
    for part, source in (("train-clean-5", "audiobooks"), ("dev-clean", "librispeech")):
        for path in sorted((folder / part).rglob("*.flac")):
            yield {"file": str(path), "speaker": path.name.partition("-")[0], "source": source}


@click.command()
@click.argument("out", type=click.Path(path_type=Path))
def main(out: Path, **folders: Path | None) -> None:
    readers = {"resd": resd, "banglaser": banglaser, "common_voice": common_voice, "librispeech": librispeech}
    by_source: dict[str, list[Row]] = {}
    for name, folder in sorted(folders.items()):
        for row in (readers[name](folder) if name in readers else acted(name, folder)) if folder else ():
            source = row["source"]
            row["use"] = "train" if source in ("cremad", "emodb", "resd", "common_voice", "audiobooks") else "check"
            row["speaker"], row["id"] = f"{name}/{row['speaker']}", f"{name}/{Path(row['file']).stem}"
            by_source.setdefault(source, []).append(row)
    out.mkdir(parents=True, exist_ok=True)
    for size, limits in LIMITS.items():
        shuffled = {source: random.Random(0).sample(rows, len(rows)) for source, rows in by_source.items()}
        for source in {"ravdess", "banglaser"} & shuffled.keys() if size == "speakers" else ():
            shuffled[source].sort(key=lambda row: row["speaker"])
        chosen = [row for source, rows in shuffled.items() for row in rows[: limits.get(source)]]
        write_csv(out / f"{size}.csv", HEADER, ([row.get(name, "") for name in HEADER] for row in chosen))


for corpus in ("cremad", "emodb", "resd", "common-voice", "ravdess", "emovo", "turevdb", "banglaser", "librispeech"):
    click.option(f"--{corpus}", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))(main)

if __name__ == "__main__":
    main()
