"""Makers of test input. All sound made here is synthetic."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

ROOT = Path(__file__).resolve().parents[1]
RATE = 16000
COMMAND = [sys.executable, "-m", "pyparaling"]


class Result(NamedTuple):
    status: int
    out: str
    err: str


def voice(seconds=0.5, hertz=150.0, rate=RATE, seed=0):
    """A harmonic tone in a little noise."""
    times = np.arange(int(seconds * rate)) / rate
    tone = sum(np.sin(2 * np.pi * hertz * k * times) / k for k in range(1, 9))
    return (0.2 * tone + np.random.default_rng(seed).normal(0, 0.003, len(times))).astype(np.float32)


def write_wav(path, samples=None, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, voice(rate=rate) if samples is None else samples, rate, **options)
    return path


def write_tones(folder, speakers=4, takes=3):
    rows = []
    for speaker in range(speakers):
        for label, hertz in (("low", 110), ("high", 260)):
            for take in range(takes):
                name = f"s{speaker}_{label}{take}.wav"
                write_wav(folder / name, voice(0.4, hertz + 4 * speaker + take, seed=len(rows)))
                rows.append({"file": name, "speaker": f"s{speaker}", "label": label})
    return rows


def write_table(path, rows, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_rows(source):
    return list(csv.DictReader(io.StringIO(source if isinstance(source, str) else source.read_text("utf-8"))))


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def load_scp(path):
    import kaldiio

    return dict(kaldiio.load_scp_sequential(str(path)))


def write_scored(folder, vectors, labels, speakers=None, **columns):
    """A table and an scp for `evaluate`, which reads no audio."""
    import kaldiio

    keys = [f"u{number:05d}" for number in range(len(vectors))]
    columns |= {"label": labels} | ({} if speakers is None else {"speaker": speakers})
    rows = [{"file": f"{key}.wav"} | {name: own[i] for name, own in columns.items()} for i, key in enumerate(keys)]
    table, scp = write_table(folder / "table.csv", rows), folder / "vectors.scp"
    kaldiio.save_ark(str(scp.with_suffix(".ark")), dict(zip(keys, np.float32(vectors), strict=True)), str(scp))
    return table, scp


def blobs(speakers=6, each=18, classes=3, width=8, seed=0):
    """Synthetic vectors, labels and speakers."""
    random = np.random.default_rng(seed)
    who, labels = np.repeat(np.arange(speakers), each), np.arange(speakers * each) % classes
    vectors = random.normal(0, 1, (len(who), width)) + random.normal(0, 0.7, (classes, width))[labels]
    return (vectors * random.uniform(0.1, 50, width)).astype(np.float32), labels, who


def write_blocks(folder, vectors, names, kind="hybrid", **model):
    from pyparaling.embed.vectors import write_vectors

    folder.mkdir()
    pairs = ((f"u{number:05d}", vector) for number, vector in enumerate(np.float32(vectors)))
    widths = dict.fromkeys(names, vectors.shape[1] // len(names))
    write_vectors(folder, folder, pairs, widths, {"model": {"name": folder.name, "kind": kind, **model}})
    return folder


def fit_head(head, blocks, targets, c_values, speakers=None):
    """The weights and the intercepts for each C."""
    solutions = head.fit(blocks, targets, {tuple(blocks): c_values}, speakers)
    return solutions.weights(tuple(blocks)), solutions.intercepts[tuple(blocks)]


def kinds(results):
    return {warning["kind"] for warning in results["warnings"]}


def distance(ours, reference):
    return np.linalg.norm(np.asarray(ours) - reference) / np.linalg.norm(reference)


def run(*arguments):
    """Run a command that must succeed, in a fixture that outlives one test."""
    from pyparaling.cli import main

    assert not main(list(map(str, arguments)))


def shell(*command, status=0, **options):
    run = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert bool(run.returncode) == bool(status), run.stdout[-3000:] + run.stderr[-3000:]
    return Result(run.returncode, run.stdout, run.stderr)


def random_graph(random, states, columns):
    from pyparaling.hmm.search import make_graph

    source, target = np.nonzero(random.random((states, states)) < 0.6)
    initial, final = (np.where(random.random(states) < 0.6, -random.random(states), -np.inf) for _ in range(2))
    return make_graph(
        random.integers(columns, size=states), initial, final, source, target, -random.random(len(source))
    )
