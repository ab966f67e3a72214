"""EMOVO (Costantini et al. 2014): six actors say fourteen Italian sentences with seven emotions."""

import re
from pathlib import Path

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.data.walk import audio_files
from pyparaling.settings.common import DataOptions

PUBLISHED_CLIPS = {"all": 588}
_EMOTIONS = {
    "dis": "disgust",
    "gio": "happy",
    "neu": "neutral",
    "pau": "fearful",
    "rab": "angry",
    "sor": "surprised",
    "tri": "sad",
}
_NAME = re.compile(rf"(?P<emotion>{'|'.join(_EMOTIONS)})-(?P<actor>[fm]\d)-(?P<sentence>[a-z]\d)")


def read_emovo(root: Path, options: DataOptions) -> list[Clip]:
    clips = []
    for path in audio_files(root):
        if name := _NAME.fullmatch(path.stem):
            columns = {"sentence": name["sentence"], "sex": "male" if name["actor"][0] == "m" else "female"}
            clips.append(Clip(path.stem, Audio(str(path)), name["actor"], _EMOTIONS[name["emotion"]], columns=columns))
    return clips
