"""A small fixture of each stored format, from synthetic sound: `python tests/stored_formats.py tests/fixtures/vN`.

Run it once for each new format version. Fixtures of released versions are never made again.
"""

import gzip
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from support import read_rows, voice, write_table, write_tones, write_wav

from pyparaling import load_model
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.cli import main
from pyparaling.hmm.aligner import read_ctm

COMMANDS = """
prepare table t.csv manifests
align --lexicon lexicon.txt --states 12 --gaussians 12 t.csv aligner
train hybrid --layers 2 --width 4 --batch-size 32 --epochs 20 t.csv aligner hybrid
train xvector --width 4 --epochs 4 t.csv xvector
teach --teacher hybrid --hours 0.0008 t.csv lessons
train compact --layers 2 --width 8 --batch-size 2 --epochs 40 lessons compact
embed --model hybrid t.csv vectors
fit --no-controls --model hybrid t.csv classifier
summarize fit --kind paper --bins 2 s.csv paper_summariser
summarize fit --kind hybrid --bins 2 s.csv hybrid_summariser
summarize run --budget 0.5 paper_summariser s.csv summary
"""


def write_inputs(folder):
    rows = write_tones(folder, takes=2)
    write_table(folder / "t.csv", [row | {"text": row["label"]} for row in rows])
    (folder / "lexicon.txt").write_text("low L\nhigh H\n")
    write_wav(folder / "long.wav", np.concatenate([voice(1, 110 + 50 * (n % 3) + n) for n in range(12)]))
    times = [{"start": n, "end": n + 0.4 + 0.1 * (n % 5), "label": int(n % 3 == 0)} for n in range(12)]
    write_table(folder / "s.csv", [{"document": "d", "file": "long.wav", **row} for row in times])


def behaviour(stored, work):
    """What the stored things compute from the inputs in `work`."""
    networks = ("hybrid", "xvector", "compact")
    found = {name: load_model(stored / name, precision="float32").embed(work / "long.wav") for name in networks}
    found["posteriors"] = StoredClassifier.load(stored / "classifier").predict(found["hybrid"][None])[1]
    for name in ("aligner", "hybrid"):
        assert not main(["align", "--model", f"{stored}/{name}", f"{work}/t.csv", f"{work}/by_{name}"])
        found[f"words_by_{name}"] = len(read_ctm(work / f"by_{name}" / "words.ctm"))
    for name in ("paper_summariser", "hybrid_summariser"):
        assert not main(["summarize", "run", f"{stored}/{name}", f"{work}/s.csv", f"{work}/run"])
        found[name] = [float(row["score"]) for row in read_rows(work / "run" / "sentences.csv")]
    return found


def make(out, work):
    write_inputs(work)
    for command in COMMANDS.strip().splitlines():
        words = command.split()
        inside = [
            str(work / w) if (work / w).exists() and i > 1 and words[i - 1] != "--kind" else w
            for i, w in enumerate(words[:-1])
        ]
        assert not main([*inside, str(work / words[-1])])
        bulky = shutil.ignore_patterns(".*", "figures", "tables", "*.html", "*.wav", "layer*")
        shutil.copytree(work / words[-1], out / words[-1], ignore=bulky)
    for path in (path for path in out.rglob("*.*") if path.suffix in (".json", ".scp", ".csv", ".gz")):
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rt") as stream:
            text = stream.read()
        with opener(path, "wt") as stream:
            stream.write(text.replace(str(work), "/corpus"))
    (out / "vectors" / "utt2file").unlink()
    np.savez_compressed(out / "expected.npz", **behaviour(out, work))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make(Path(sys.argv[1]), Path(folder))
