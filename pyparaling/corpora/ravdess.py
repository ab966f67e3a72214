"""The speech of RAVDESS (Livingstone and Russo 2018), with EmoBox's six groups of actors as folds."""

import re
from pathlib import Path

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.data.walk import audio_files
from pyparaling.settings.common import DataOptions

URL = "https://zenodo.org/record/1188976/files/Audio_Speech_Actors_01-24.zip"
PUBLISHED_CLIPS = {"all": 1440}
_NAME = re.compile(r"03-01-0(?P<emotion>[1-8])-(?P<intensity>\d\d)-0(?P<statement>[12])-\d\d-(?P<actor>\d\d)")
_EMOTIONS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgust", "surprised")
_STATEMENTS = ("Kids are talking by the door.", "Dogs are sitting by the door.")
_GROUPS = ("01 11 20 21", "04 10 12 14", "08 09 19 23", "03 05 07 24", "02 15 16 18", "06 13 17 22")
_FOLDS = {actor: str(number) for number, group in enumerate(_GROUPS, 1) for actor in group.split()}


def read_ravdess(root: Path, options: DataOptions) -> list[Clip]:
    # A widely shared copy holds every file twice, in two folders.
    files = {path.stem: path for path in audio_files(root)}
    clips = []
    for key, path in files.items():
        if name := _NAME.fullmatch(key):
            actor = name["actor"]
            emotion = _EMOTIONS[int(name["emotion"]) - 1]
            fold = _FOLDS.get(actor)
            text = _STATEMENTS[int(name["statement"]) - 1]
            intensity = "strong" if name["intensity"] == "02" else "normal"
            columns = {"emotion": emotion, "sex": "male" if int(actor) % 2 else "female", "intensity": intensity}
            clips.append(Clip(key, Audio(str(path)), actor, emotion, fold=fold, text=text, columns=columns))
    return clips
