"""CREMA-D (Cao et al. 2014): 91 actors say twelve English sentences with six emotions."""

import re
from pathlib import Path

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.data.walk import audio_files
from pyparaling.settings.common import DataOptions

PUBLISHED_CLIPS = {"train": 3671, "test": 3771}
LAST_HEARD_ACTOR = 1045  # shipped networks learned from the actors up to this one, so they must not be tested
_EMOTIONS = {"ANG": "angry", "DIS": "disgust", "FEA": "fearful", "HAP": "happy", "NEU": "neutral", "SAD": "sad"}
_INTENSITIES = {"LO": "low", "MD": "medium", "HI": "high"}
_NAME = re.compile(rf"(?P<actor>1\d{{3}})_(?P<sentence>[A-Z]{{3}})_(?P<emotion>{'|'.join(_EMOTIONS)})_(?P<level>\w+)")


def read_cremad(root: Path, options: DataOptions) -> list[Clip]:
    # The official repository also holds each clip as MP3 and as video.
    files = {path.stem: path for path in sorted(audio_files(root), key=lambda path: path.suffix.lower() == ".wav")}
    clips = []
    for key, path in sorted(files.items()):
        if name := _NAME.fullmatch(key):
            split = "train" if int(name["actor"]) <= LAST_HEARD_ACTOR else "test"
            columns = {"sentence": name["sentence"], "intensity": _INTENSITIES.get(name["level"], "unspecified")}
            clips.append(Clip(key, Audio(str(path)), name["actor"], _EMOTIONS[name["emotion"]], split, columns=columns))
    return clips
