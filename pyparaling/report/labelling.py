"""The page of `label`. It holds no guess of a classifier, so none can sway the listener."""

import base64
import os
import random
import string
from collections.abc import Sequence
from pathlib import Path

from pyparaling.data.clips import Clip
from pyparaling.data.validation import ValidatedAudio, signal_of
from pyparaling.io.cells import escaped
from pyparaling.report.pages import write_page
from pyparaling.report.sounds import mp3
from pyparaling.runtime.files import digest
from pyparaling.runtime.jobs import tracked_map
from pyparaling.settings.labelling import LabelSettings


def write_label_page(draft: Path, page: Path, audio: ValidatedAudio, settings: LabelSettings, threads: int) -> None:
    """`draft` will become `page`."""

    def sound(clip: Clip) -> tuple[str, str]:
        return clip.key, base64.b64encode(mp3(signal_of(clip, audio.faults))).decode()

    sounds = dict(tracked_map(sound, audio.clips, threads, "encoding audio"))
    audio.raise_or_skip()
    clips = random.Random(0).sample(audio.clips, len(audio.clips))  # the order must not hint at a guess or a label
    places = list(map(_place, clips))
    columns = [name for name in places[0] if any(place[name] for place in places)]
    rows = [[escaped(place[name]) for name in columns] for place in places]
    task = {"columns": columns, "rows": rows, "labels": list(map(escaped, settings.classes)), "name": page.stem}
    # The browser keeps answers under this id. Two pages may differ only in their names, such as arousal and valence.
    identity = digest(os.path.abspath(page), task, settings.bounds, sounds)
    write_page(
        draft,
        "label.html",
        task=task | {"id": identity, "classes": settings.classes, "sounds": [sounds[clip.key] for clip in clips]},
        keys=_keys(settings.classes),
        bounds=settings.bounds,
    )


def _place(clip: Clip) -> dict[str, str]:
    """The path is absolute, since the table lies wherever the browser saves it."""
    audio = clip.audio
    return {
        "id": clip.key,
        "file": str(Path(audio.source).absolute()),
        "speaker": clip.speaker or "",
        "start": str(round(audio.start, 3)) if audio.start or audio.end else "",
        "end": str(round(audio.end, 3)) if audio.end else "",
        "channel": "" if audio.channel is None else f"channel{audio.channel}",  # a bare 1 might count from 0 or 1
    }


def _keys(classes: Sequence[str]) -> list[str]:
    """A digit is its own key. Beside one, other classes get letters.

    >>> _keys(["calm", "angry"]), _keys(["0", "1", "10"])
    (['1', '2'], ['0', '1', 'a'])
    """
    digits = set(classes) & set(string.digits)
    free = iter(("" if digits else "1234567890") + string.ascii_lowercase)
    return [name if name in digits else next(free, "") for name in classes]
