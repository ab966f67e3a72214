"""VOICED (Cesari et al. 2018): one sustained /a/ from each of 208 adults, with or without a voice disorder."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.data.writing import AUDIO_FOLDER
from pyparaling.io.text import read_text
from pyparaling.runtime.errors import InputError
from pyparaling.settings.common import DataOptions

URL = "https://physionet.org/static/published-projects/voiced/voiced-database-1.0.0.zip"
PUBLISHED_CLIPS = {"all": 208}
# A WFDB header: the record's line, and the line of its one signal in format 32 (little-endian int32).
_SIGNAL = re.compile(
    r"\S+ 1 (?P<rate>[1-9]\d{3,4}) (?P<samples>\d+)\s+\S+ 32 (?P<gain>[1-9]\d*(?:\.\d+)?)\((?P<baseline>-?\d+)\)"
)
_PERSON = re.compile(r"<age>:\s*(?P<age>\d+)\s*<sex>:\s*(?P<sex>[MF])\s*<diagnoses>:\s*(?P<diagnosis>[^<]*?)\s*<")
_MISSPELT = {"hyperkineti dysphonia": "hyperkinetic dysphonia"}


def read_voiced(root: Path, options: DataOptions) -> list[Clip]:
    """The label is healthy or disorder. The audio is still in WFDB's format, which `save_voiced` converts."""
    clips = []
    for key, header in {path.stem: path for path in sorted(root.rglob("voice[0-9]*.hea"))}.items():
        person = _find(_PERSON, header)
        diagnosis = _MISSPELT.get(person["diagnosis"], person["diagnosis"])
        columns = {"diagnosis": diagnosis, "age": person["age"], "sex": {"M": "male", "F": "female"}[person["sex"]]}
        label = "healthy" if diagnosis == "healthy" else "disorder"
        clips.append(Clip(key, Audio(str(header.with_suffix(".dat").absolute())), key, label, columns=columns))
    return clips


def save_voiced(clips: Sequence[Clip], folder: Path) -> list[Clip]:
    """Write each record below `folder` as a WAV, at its own rate and level."""
    (folder / AUDIO_FOLDER).mkdir(exist_ok=True)
    saved = []
    for clip in clips:
        source, path = Path(clip.audio.source), folder / AUDIO_FOLDER / f"{clip.key}.wav"
        signal = _find(_SIGNAL, source.with_suffix(".hea"))
        if source.stat().st_size != 4 * int(signal["samples"]):
            raise InputError(f"{source}: is shorter or longer than its header says; download it again")
        samples = (np.fromfile(source, "<i4") - float(signal["baseline"])) / float(signal["gain"])
        soundfile.write(path, np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16), int(signal["rate"]))
        saved.append(replace(clip, audio=Audio(str(path))))
    return saved


def _find(pattern: re.Pattern[str], header: Path) -> re.Match[str]:
    if found := pattern.search(read_text(header)):
        return found
    raise InputError(f"{header}: is not a header of VOICED; download the corpus again")
