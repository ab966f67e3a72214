"""Makers of input for summaries. Documents joined from EmoDB clips, with a planted rule, are synthetic."""

import json

import numpy as np
import soundfile
from support import RATE, write_table, write_wav


def timed_rows(documents=4, count=60, seed=0):
    """Long sentences tend to be in the summary."""
    random, rows = np.random.default_rng(seed), []
    for document in range(documents):
        durations = random.lognormal(0.5, 0.8, count).round(2)
        for start, duration in zip(np.cumsum(durations + 0.3) - durations, durations, strict=True):
            times = {"start": round(start, 2), "end": round(start + duration, 2)}
            label = int(duration * random.lognormal(0, 0.3) > 3)
            rows.append({"document": f"d{document}", **times, "speaker": random.choice(["a", "b"]), "label": label})
    return rows


def write_planted(emodb, folder):
    """A document for each speaker. The summary is the sentences made 9 dB louder, which timing cannot tell."""
    random, rows = np.random.default_rng(0), []
    for speaker in sorted({path.name[:2] for path in emodb}):
        pieces, time, level = [], 0, random.uniform(0.008, 0.03)
        for path in [path for path in emodb if path.name.startswith(speaker)][:24]:
            samples, label = soundfile.read(path)[0], int(random.random() < 0.3)
            pieces += [samples / samples.std() * level * 2.8**label, np.zeros(RATE // 2)]
            times = {"start": time / RATE, "end": (time + len(samples)) / RATE}
            rows.append({"document": speaker, **times, "speaker": speaker, "file": f"{speaker}.wav", "label": label})
            time += len(samples) + RATE // 2
        write_wav(folder / f"{speaker}.wav", np.concatenate(pieces))
    return write_table(folder / "train.csv", rows[:168]), write_table(folder / "test.csv", rows[168:])


def scored(cli, table, run, *options):
    return json.loads(cli("summarize", "score", "--format", "json", *options, table, run).out)
