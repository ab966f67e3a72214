"""The benchmark's inputs."""

import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.corpora.emodb import read_emodb
from pyparaling.data.loading import load_data
from pyparaling.embed.blocks import AGGREGATIONS, block_names
from pyparaling.embed.vectors import write_vectors
from pyparaling.io.ark import ArkWriter, read_index
from pyparaling.io.cells import write_csv
from pyparaling.settings.common import DataOptions


def table(emodb, work):
    rows = [[clip.key, clip.audio.source, clip.speaker, clip.label] for clip in read_emodb(emodb, DataOptions())]
    write_csv(work / "emodb.csv", ["id", "file", "speaker", "label"], rows)


def _joined(source, path, seconds):
    """EmoDB's clips over and over, half a second apart. Gives their times."""
    spans = []
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as sound:
        for clip in cycle(load_data(source)):
            start = sound.frames / SAMPLE_RATE
            if start >= seconds:
                return spans
            sound.write(soundfile.read(clip.audio.source)[0])
            spans.append((start, sound.frames / SAMPLE_RATE, clip.label))
            sound.write(np.zeros(SAMPLE_RATE // 2))


def long(source, work):
    _joined(source, work / "3h.wav", 3 * 3600)
    _joined(source, work / "18m.wav", 18 * 60)
    for thousands in (10, 100):
        rows = (["3h.wav", round(n / 10, 1), round(n / 10 + 0.3, 1)] for n in range(1000 * thousands))
        write_csv(work / f"{thousands}k.csv", ["file", "start", "end"], rows)


def short(source, work):
    """20,000 files of 0.3 s."""
    (work / "short").mkdir()
    speech = np.concatenate([soundfile.read(clip.audio.source, dtype="int16")[0] for clip in load_data(source)])
    for number in range(20_000):
        soundfile.write(work / "short" / f"{number}.wav", speech[1000 * number :][:4800], SAMPLE_RATE)


def hour(source, work):
    spans = _joined(source, work / "1h.wav", 3600)[:150]
    rows = [[n // 50, "1h.wav", start, end, int(label == "anger")] for n, (start, end, label) in enumerate(spans)]
    write_csv(work / "sentences.csv", ["document", "file", "start", "end", "label"], rows)


def states(work):
    """A random tied state for each frame of the features."""
    random = np.random.default_rng(0)
    with ArkWriter(work / "states.ark") as ark:
        for key, entry in read_index(work / "features" / "feats.scp").items():
            ark.write(key, random.integers(911, size=entry.shape()[0]))


def urtic(work):
    """Synthetic. The blocks share latent factors, and the classes overlap about as much as in the paper."""
    random, names = np.random.default_rng(0), block_names(range(1, 6), AGGREGATIONS)
    splits = np.repeat(["train", "dev", "test"], [9505, 9596, 9551])
    keys, cold = [f"{n:05d}" for n in range(len(splits))], random.random(len(splits)) < 0.1
    factors = random.normal(0.08 * cold[:, None], 1, (len(keys), 200)).astype(np.float32)
    mixing = random.normal(0, 0.1, (200, 1024 * len(names))).astype(np.float32)
    runs = (
        run @ mixing + random.standard_normal((len(run), mixing.shape[1]), np.float32)
        for run in np.array_split(factors, 60)
    )
    (folder := work / "vectors").mkdir()
    vectors = zip(keys, (vector for run in runs for vector in run), strict=True)
    model = {"name": "synthetic", "kind": "hybrid", "synthetic": True}
    write_vectors(folder, folder, vectors, dict.fromkeys(names, 1024), {"model": model})
    rows = (
        [key, f"s{int(key) // 45}{split}", int(own), split] for key, own, split in zip(keys, cold, splits, strict=True)
    )
    write_csv(work / "urtic.csv", ["file", "speaker", "label", "split"], rows)


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
