"""Calls that are assembled from real clips, and a stand-in for the person who labels them."""

import json
import re

import numpy as np
import soundfile
from support import RATE, write_table, write_wav

EMOTIONS = {"W": "angry", "F": "happy", "N": "neutral", "T": "sad"}
TURN_SECONDS = 2.4  # at most 1.5 s of speech, and a pause


def write_calls(folder, emodb, pairs=(("03", "08"), ("11", "13")), emotions="NWFTNWFT"):
    """Two people take turns, each on their channel. Turn n of a call has the emotion at n // 2."""
    for number, pair in enumerate(pairs, 1):
        call = np.zeros((round(2 * len(emotions) * TURN_SECONDS * RATE), 2))
        for channel, speaker in enumerate(pair):
            takes = {own: [path for path in emodb if path.name[:2] + path.name[5] == speaker + own] for own in EMOTIONS}
            for turn, emotion in enumerate(emotions):
                samples = soundfile.read(takes[emotion].pop())[0][: round(1.5 * RATE)]
                first = round((2 * turn + channel) * TURN_SECONDS * RATE)
                call[first : first + len(samples), channel] = samples
        write_wav(folder / f"call{number}.wav", call)
    return folder


def task_of(page):
    return json.loads(re.search(r'id="task">(.*?)</script>', page.read_text("utf-8"))[1])


def rows_of(page):
    task = task_of(page)
    return [dict(zip(task["columns"], row, strict=True)) for row in task["rows"]]


def answer_page(page):
    """Write the table that the page would save for those calls. Clips of other classes are skipped."""
    rows = [row | {"label": EMOTIONS["NWFT"[int(float(row["end"]) / TURN_SECONDS) // 2 % 4]]} for row in rows_of(page)]
    write_table(page.with_suffix(".csv"), [row for row in rows if row["label"] in task_of(page)["classes"]])
