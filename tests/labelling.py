"""Calls that are assembled from real clips, and a stand-in for the person who labels them."""

import json
import re

import numpy as np
import soundfile
from support import RATE, write_table, write_wav

# Boredom, fear and disgust, under names that emotion-v1 knows. `fit --init` would leave out the clips it learned from.
EMOTIONS = {"L": "neutral", "A": "angry", "E": "sad"}
TURN_SECONDS = 2.4  # at most 1.5 s of speech, and a pause


def write_calls(folder, emodb):
    """One call, in which two people take turns, each on their channel. Both speak each emotion three times."""
    call = np.zeros((round(18 * TURN_SECONDS * RATE), 2))
    for channel, speaker in enumerate(("13", "14")):
        takes = {own: [path for path in emodb if path.name[:2] + path.name[5] == speaker + own] for own in EMOTIONS}
        for turn, emotion in enumerate([*EMOTIONS] * 3):
            samples = soundfile.read(takes[emotion].pop())[0][: round(1.5 * RATE)]
            first = round((2 * turn + channel) * TURN_SECONDS * RATE)
            call[first : first + len(samples), channel] = samples
    return write_wav(folder / "call1.wav", call).parent


def task_of(page):
    return json.loads(re.search(r'id="task">(.*?)</script>', page.read_text("utf-8"))[1])


def rows_of(page):
    task = task_of(page)
    return [dict(zip(task["columns"], row, strict=True)) for row in task["rows"]]


def answer_page(page):
    """Write the table that the page would save for those calls. Clips of other classes are skipped."""
    names = list(EMOTIONS.values())
    rows = [row | {"label": names[int(float(row["end"]) / TURN_SECONDS) // 2 % 3]} for row in rows_of(page)]
    write_table(page.with_suffix(".csv"), [row for row in rows if row["label"] in task_of(page)["classes"]])
