"""The Berlin Database of Emotional Speech (Burkhardt et al. 2005)."""

import re
from pathlib import Path

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.data.walk import audio_files
from pyparaling.settings.common import DataOptions

URL = "https://zenodo.org/records/7447302/files/emodb.zip"
PUBLISHED_CLIPS = {"all": 535}
_NAME = re.compile(r"(?P<speaker>\d\d)(?P<sentence>[ab]\d\d)(?P<emotion>[WLNFATE])[a-z]")
_EMOTIONS = {
    "W": "anger",
    "L": "boredom",
    "N": "neutral",
    "F": "happiness",
    "A": "fear",
    "T": "sadness",
    "E": "disgust",
}
_SENTENCES = {
    "a01": "der lappen liegt auf dem eisschrank",
    "a02": "das will sie am mittwoch abgeben",
    "a04": "heute abend könnte ich es ihm sagen",
    "a05": "das schwarze stück papier befindet sich da oben neben dem holzstück",
    "a07": "in sieben stunden wird es soweit sein",
    "b01": "was sind denn das für tüten die da unter dem tisch stehen",
    "b02": "sie haben es gerade hochgetragen und jetzt gehen sie wieder runter",
    "b03": "an den wochenenden bin ich jetzt immer nach hause gefahren und habe agnes besucht",
    "b09": "ich will das eben wegbringen und dann mit karl was trinken gehen",
    "b10": "die wird auf dem platz sein wo wir sie immer hinlegen",
}


def read_emodb(root: Path, options: DataOptions) -> list[Clip]:
    clips = []
    for path in audio_files(root):
        if name := _NAME.fullmatch(path.stem):
            text = _SENTENCES.get(name["sentence"])
            clips.append(Clip(path.stem, Audio(str(path)), name["speaker"], _EMOTIONS[name["emotion"]], text=text))
    return clips
