"""How far each precision moves vectors, labels and the score from float32. Usage: precision.py DATA"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from pyparaling import read_ark
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.cli import main
from pyparaling.data.loading import load_data
from pyparaling.io.cells import write_csv


def run(*arguments):
    assert not main([str(argument) for argument in arguments])


def rows(model, source, work):
    """Classifiers learn from the float32 vectors of each half of the speakers, and label the other half."""
    clips, vectors = load_data(source), {}
    for precision in ("float32", "bfloat16", "int8"):
        run("embed", "--model", model, "--precision", precision, source, work / precision)
        stored = read_ark(work / precision)
        vectors[precision] = np.array([stored[clip.key] for clip in clips])
    speakers = sorted({clip.speaker for clip in clips})
    is_first = np.array([clip.speaker in speakers[: len(speakers) // 2] for clip in clips])
    labels = {precision: np.empty(len(clips), object) for precision in vectors}
    for number, half in enumerate((is_first, ~is_first)):
        table = [[c.key, c.audio.source, c.speaker, c.label] for c, chosen in zip(clips, half, strict=True) if chosen]
        write_csv(work / "half.csv", ["id", "file", "speaker", "label"], table)
        options = "--no-augment", "--no-audit", "--no-controls", "--folds", 3, "--vectors", work / "float32"
        run("fit", *options, work / "half.csv", work / f"half{number}")
        for precision, own in labels.items():
            own[~half] = StoredClassifier.load(work / f"half{number}").predict(vectors[precision][~half])[0]
    scores = {name: 100 * balanced_accuracy_score([c.label for c in clips], own) for name, own in labels.items()}
    for precision in ("bfloat16", "int8"):
        distances = np.linalg.norm(vectors[precision] - vectors["float32"], axis=1)
        distances /= np.linalg.norm(vectors["float32"], axis=1)
        same = labels[precision] == labels["float32"]
        agreement = f"{same.mean():.1%} ({min(same[is_first].mean(), same[~is_first].mean()):.1%})"
        change = scores[precision] - scores["float32"]
        yield f"| `{model}` | `{precision}` | {distances.max():.1%} | {change:+.1f} | {agreement} |"


if __name__ == "__main__":
    for name in ("compact-v2", "compact-v1", "hybrid-v1"):
        with tempfile.TemporaryDirectory() as folder:
            print(*rows(name, Path(sys.argv[1]), Path(folder)), sep="\n", flush=True)
