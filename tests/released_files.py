"""Small files of every kind that a release stores, and what that release computed from them.

Freeze a release once, with its own code first on the path:

    PYTHONPATH=ITS_CHECKOUT python tests/released_files.py EMODB_WAVS tests/fixtures/COMMIT

speech.csv and unheard.csv are parts of EmoDB, and all other training audio is synthetic.
The inputs are made again by each test.
"""

import contextlib
import gzip
import io
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr
from support import RATE, voice, write_table, write_tones, write_wav

import pyparaling
from pyparaling import cli

PLACE = "/corpus"  # stands for the work folder in the frozen files
FIT = "fit --precision float32 --no-controls"

# The last word of each command is its output. A marked line is only for the releases that ship that mark's model.
MARKS = {"+": "compact-v2", "*": "emotion-v1"}
WRITING = f"""
prepare table split.csv manifests
prepare table --format kaldi split.csv kaldi
features two.csv features
align --lexicon lexicon.txt --states 12 --gaussians 12 --held-out s3 tones.csv aligner
train hybrid --layers 2 --width 4 --batch-size 32 --epochs 20 tones.csv aligner hybrid
train xvector --width 4 --epochs 4 tones.csv xvector
teach --teacher hybrid --plain --hours 0.0004 tones.csv distillation
train compact --layers 2 --width 8 --batch-size 2 --epochs 10 distillation compact
pack compact packed
decode hybrid tones.csv aligner decoding
embed --precision float32 --model hybrid --layers all --pool mean,std tones.csv vectors
evaluate --decision posterior split.csv vectors evaluation
study tones.csv vectors study
{FIT} --model compact-v1 speech.csv compact_v1_classes
{FIT} --model compact-v1 --regression --label-column age --layers 4 speech.csv compact_v1_regression
{FIT} --model hybrid-v1 --layers 4 --pool mean speech.csv hybrid_v1_classes
{FIT} --model fbank speech.csv fbank_classes
{FIT} --model hybrid --layers all --pool mean,std tones.csv own_classes
{FIT} --model packed --regression --label-column hertz tones.csv own_regression
summarize fit --kind paper --bins 2 sentences.csv paper_summariser
summarize fit --kind hybrid --bins 2 sentences.csv hybrid_summariser
summarize run --budget 0.5 paper_summariser sentences.csv summary
+ {FIT} --model compact-v2 speech.csv compact_v2_classes
+ {FIT} --model fbank --positive W --sensitivity 0.8 speech.csv threshold_classes
+ {FIT} --model fbank --decision svm speech.csv voting_classes
+ {FIT} --model fbank --scale speaker speech.csv scaled_classes
* {FIT} --model compact-v3 speech.csv compact_v3_classes
* {FIT} --init emotion-v1 --map W=angry,N=neutral,F=happy unheard.csv adapted_classes
* {FIT} --init arousal-v1 --regression --map W=5,N=1,F=4 unheard.csv adapted_regression
* {FIT} --model fbank --regression --label-column label,age speech.csv targets
"""
PRINTING = """
predict --precision float32 compact_v1_classes formats
predict --precision float32 compact_v1_regression formats
predict --precision float32 hybrid_v1_classes formats
predict --precision float32 fbank_classes formats
predict --precision float32 own_classes formats
predict --precision float32 own_regression formats
predict --precision float32 --timeline compact_v1_classes formats/padded.wav
predict --precision float32 --window 2 --hop 1.5 own_regression long.wav
predict --precision float32 --model hybrid own_classes manifests
predict --precision float32 own_classes kaldi
predict --vectors vectors own_classes tones.csv
+ predict --precision float32 compact_v2_classes formats
+ predict --precision float32 --segments compact_v2_classes formats/padded.wav
+ predict threshold_classes formats
+ predict voting_classes formats
+ predict scaled_classes speech.csv
* predict --precision float32 compact_v3_classes formats
* predict --precision float32 adapted_classes formats
* predict --precision float32 adapted_regression formats
* predict targets formats
* predict --precision float32 emotion-v1 speech.csv
* predict --precision float32 arousal-v1 speech.csv
* predict --precision float32 sex-v1 speech.csv
* predict --precision float32 --segments emotion-v1,arousal-v1,sex-v1 formats/padded.wav
"""
# These get one more word, the output folder, of which one file is kept.
FILING = {
    "embeddings.scp": """
embed --precision float32 --model compact-v1 formats
embed --precision float32 --model compact-v1 --channel 1 formats/stereo.flac
embed --precision float32 --model compact-v1 --layers 1,8 --pool all segments.csv
embed --precision float32 --model untrained:compact-v1 segments.csv
embed --precision float32 --model hybrid-v1 formats
embed --precision float32 --model hybrid formats
embed --precision float32 --model xvector formats
embed --precision float32 --model compact formats
embed --precision float32 --model packed formats
embed --model fbank formats
aggregate features/feats.scp
+ embed --precision float32 --model compact-v2 formats
* embed --precision float32 --model compact-v3 formats
* embed --precision float32 --model xvector-v1 formats
""",
    "phones.ctm": """
align --model aligner tones.csv
align --model hybrid tones.csv
""",
    "sentences.csv": """
summarize run --budget 0.4 default sentences.csv
summarize run --budget 0.4 paper_summariser sentences.csv
summarize run --budget 0.4 hybrid_summariser sentences.csv
""",
}
_KEPT_COLUMNS = 64  # of each vector, evenly spaced


def run_command(line):
    """What a command prints on standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = cli.main(line.split())
    assert status == 0, f"failed: pyparaling {line}"
    return printed.getvalue()


def outcome_of(line):
    """What a command of PRINTING or FILING gives, in the current folder: text, or some columns of each vector."""
    kept = next((name for name, lines in FILING.items() if line in lines), None)
    if kept is None:
        return run_command(line).replace(str(Path.cwd()), PLACE)
    with tempfile.TemporaryDirectory() as folder:
        run_command(f"{line} {folder}/out")
        if kept.endswith(".scp"):
            vectors = pyparaling.read_ark(Path(folder, "out")).items()
            return {key: [float(f"{x:.6g}") for x in v[:: 1 + len(v) // _KEPT_COLUMNS]] for key, v in vectors}
        return Path(folder, "out", kept).read_text("utf-8").replace(str(Path.cwd()), PLACE)


def write_documented_inputs(folder):
    """The files that the manual's examples read."""
    rows = write_tones(folder)
    write_table(folder / "table.csv", rows)
    write_wav(folder / "new.wav")
    write_wav(folder / "long.wav", np.concatenate([np.pad(voice(0.6, 100 + 9 * n), (0, 6400)) for n in range(20)]))
    times = [{"start": n, "end": n + 0.4 + 0.05 * (n % 5), "label": n % 2} for n in range(20)]
    write_table(folder / "sentences.csv", [{"document": n // 5, "file": "long.wav"} | times[n] for n in range(20)])
    return rows


def write_inputs(folder, emodb):
    rows = write_documented_inputs(folder)
    rows = [
        row | {"text": row["label"], "hertz": 110 + 150 * (row["label"] == "high") + n} for n, row in enumerate(rows)
    ]
    write_table(folder / "tones.csv", rows)
    write_table(folder / "two.csv", rows[2:4])
    splits = {"s0": "train", "s1": "train", "s2": "dev", "s3": "test"}
    write_table(folder / "split.csv", [row | {"split": splits[row["speaker"]]} for row in rows])
    (folder / "lexicon.txt").write_text("low L\nhigh H\n")

    speech = []
    for speaker, age in {"03": 31, "08": 34, "11": 26, "13": 32}.items():
        for label in "WNF":
            for path in [path for path in emodb if path.name[:2] == speaker and path.name[5] == label][:2]:
                shutil.copyfile(path, folder / path.name)
                speech.append({"file": path.name, "speaker": speaker, "label": label, "age": age})
    write_table(folder / "speech.csv", speech)
    # The ready classifiers learned from those clips. These are of the emotions that they did not learn from.
    unheard = [
        {"file": path, "speaker": speaker, "label": label}
        for speaker in ("09", "11", "13", "14")
        for label, emotion in zip("WNF", "ALE", strict=True)
        for path in [path for path in emodb if path.name[:2] == speaker and path.name[5] == emotion][:2]
    ]
    write_table(folder / "unheard.csv", unheard)
    write_table(
        folder / "segments.csv", [{"file": speech[0]["file"], "start": s, "end": s + 0.75} for s in (0, 0.333, 0.8)]
    )

    samples = soundfile.read(emodb[-2])[0] / 2
    stereo = soxr.resample(np.column_stack([samples, samples[::-1] / 2]), RATE, 44100)
    write_wav(folder / "formats/stereo.flac", stereo, 44100, subtype="PCM_24")
    write_wav(folder / "formats/phone.wav", soxr.resample(samples, RATE, 8000), 8000, subtype="ULAW")
    write_wav(folder / "formats/a folder/float.wav", soxr.resample(samples, RATE, 48000), 48000, subtype="FLOAT")
    write_wav(folder / "formats/padded.wav", np.pad(samples, RATE))
    write_wav(folder / "formats/noise.wav", np.random.default_rng(0).normal(0, 0.01, RATE))
    write_wav(folder / "formats/short.wav", samples[8000:8100])


def replace_path(folder, old, new):
    for path in folder.rglob("*"):
        if path.suffix in (".json", ".scp", ".csv", ".gz") or path.name == "utt2file":
            is_packed = path.suffix == ".gz"
            content = gzip.decompress(path.read_bytes()) if is_packed else path.read_bytes()
            content = content.replace(str(old).encode(), str(new).encode())
            path.write_bytes(gzip.compress(content, mtime=0) if is_packed else content)


def lines_of(text):
    models = Path(pyparaling.__file__).parent / "models"
    lines = text.strip().splitlines()
    return [line.lstrip("+* ") for line in lines if line[0] not in MARKS or (models / MARKS[line[0]]).is_dir()]


def ready_answers():
    """Of each ready classifier, for seeded vectors. So emotion-large-v1 is pinned without its network."""
    from pyparaling.classifier.stored import StoredClassifier, classifier_folder, ready_names

    answers = {}
    for name in ready_names():
        model = StoredClassifier.load(classifier_folder(name)).model
        noise = np.random.default_rng(0).normal(size=(8, len(model.weights)))
        vectors = model.scaler.mean + noise / np.where(model.scaler.factor, model.scaler.factor, 1)
        answers[name] = model.predict(np.float32(vectors)).evidence.round(6).tolist()
    return answers


def freeze(emodb, out):
    write_inputs(Path.cwd(), emodb)
    bulky = shutil.ignore_patterns(".*", "figures", "tables", "*.html", "*.wav", "layer*")
    for line in lines_of(WRITING):
        run_command(line)
        shutil.copytree(line.split()[-1], out / line.split()[-1], ignore=bulky)
    for path in [*out.glob("*_classes/*.csv"), *out.glob("*_regression/*.csv"), *out.glob("targets/*/*.csv")]:
        path.unlink()
    replace_path(out, Path.cwd(), PLACE)
    expected = {line: outcome_of(line) for text in (PRINTING, *FILING.values()) for line in lines_of(text)}
    (out / "expected.json").write_text(json.dumps(expected) + "\n")
    if any(line.startswith("predict") and "emotion-v1" in line for line in expected):
        (out / "ready.json").write_text(json.dumps(ready_answers()) + "\n")


if __name__ == "__main__":
    wavs, fixture = sorted(Path(sys.argv[1]).resolve().glob("*.wav")), Path(sys.argv[2]).resolve()
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        freeze(wavs, fixture)
