"""TurEV-DB (Canpolat et al. 2020): six actors say single Turkish words with four emotions."""

import re
from pathlib import Path

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip, safe_id
from pyparaling.data.walk import audio_files
from pyparaling.settings.common import DataOptions

PUBLISHED_CLIPS = {"all": 1735}
_EMOTIONS = ("angry", "calm", "happy", "sad")
_NAME = re.compile(r"(?P<actor>\d{4})_(?P<code>[a-z]{2})_(?P<word>.+)")


def read_turevdb(root: Path, options: DataOptions) -> list[Clip]:
    """The label is the name of the folder, as in `Sound Source/Angry/1157_kz_acik.wav`."""
    return [
        Clip(safe_id(path.stem), Audio(str(path)), name["actor"], label, columns={"word": name["word"]})
        for path in audio_files(root)
        if (name := _NAME.fullmatch(path.stem)) and (label := path.parent.name.lower()) in _EMOTIONS
    ]
